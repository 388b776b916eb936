package replay

import (
	_ "embed" // the page's template
	"fmt"
	"html/template"
	"io"
	"strings"
	"time"
)

//go:embed page.html
var pageText string

// WriteHTML writes one page that needs no other file, script or network.
func (r *Result) WriteHTML(w io.Writer) error {
	page, err := template.New("page").Funcs(template.FuncMap{
		"number": number, "counted": counted, "percent": percent, "charts": r.charts,
	}).Parse(pageText)
	if err != nil {
		return err
	}
	return page.Execute(w, r)
}

const (
	plotTop    = 10.0
	timeLabels = 6
)

// chart is stacked bars over time. Heights are in pixels and widths in percent, so it fits any screen with its text at one size.
type chart struct {
	Title        string
	Height, Base float64
	Columns      []column
	Grid, Times  []label
}

type column struct {
	X, Width float64
	Tip      string
	Bars     []bar
}

type bar struct {
	Class     string
	Y, Height float64
}

type label struct {
	At   float64
	Text string
}

// charts draws all traffic, then refusals alone, which are often too few to see beside
// it. Every rule file gets the same scales.
func (r *Result) charts(v *Verdict) []chart {
	var busiest, worst int
	for _, other := range r.Verdicts {
		for _, s := range other.timeline.slices {
			busiest, worst = max(busiest, s.all()), max(worst, s.Refused+s.Shadowed)
		}
	}
	t := &v.timeline
	per := " per " + spellStep(time.Duration(t.step)*time.Microsecond)
	charts := []chart{t.chart("Requests"+per, 190, busiest, func(s slice) slice { return s })}
	if worst > 0 {
		charts = append(charts, t.chart("Refusals"+per, 90, worst, func(s slice) slice { return slice{Refused: s.Refused, Shadowed: s.Shadowed} }))
	}
	return charts
}

func (t *timeline) chart(title string, height float64, most int, shown func(slice) slice) chart {
	c := chart{Title: title, Base: plotTop + height, Height: plotTop + height + 24}
	half := roundUp((most + 1) / 2)
	for i := range 3 {
		c.Grid = append(c.Grid, label{c.Base - height*float64(i)/2, number(half * i)})
	}
	width := 100 / float64(len(t.slices))
	for i, all := range t.slices {
		col := column{X: float64(i) * width, Width: width * 0.86, Tip: t.describe(i)}
		s, y := shown(all), c.Base
		for _, part := range []struct {
			class string
			count int
		}{{"passed", s.Passed}, {"queued", s.Queued}, {"shadowed", s.Shadowed}, {"refused", s.Refused}} {
			if part.count > 0 {
				tall := max(height*float64(part.count)/float64(2*half), 0.8)
				y -= tall
				col.Bars = append(col.Bars, bar{part.class, y, tall})
			}
		}
		c.Columns = append(c.Columns, col)
		if every := roundUp(len(t.slices)/timeLabels + 1); i%every == 0 && col.X < 90 {
			c.Times = append(c.Times, label{col.X, t.timeOf(i).Format(t.layout())})
		}
	}
	return c
}

func (t *timeline) describe(i int) string {
	s := t.slices[i]
	return fmt.Sprintf("%s UTC\n%s\n%s queued\n%s refused\n%s would be refused",
		t.timeOf(i).Format(time.DateTime), counted(s.all(), "request"), number(s.Queued), number(s.Refused), number(s.Shadowed))
}

func (t *timeline) layout() string {
	switch step := time.Duration(t.step) * time.Microsecond; {
	case step < time.Minute:
		return time.TimeOnly
	case step < day:
		return "Jan 2 15:04"
	}
	return time.DateOnly
}

func spellStep(step time.Duration) string {
	unit, name := time.Second, "second"
	switch {
	case step >= day:
		unit, name = day, "day"
	case step >= time.Hour:
		unit, name = time.Hour, "hour"
	case step >= time.Minute:
		unit, name = time.Minute, "minute"
	}
	return strings.TrimPrefix(counted(int(step/unit), name), "1 ")
}

// roundUp returns the first round number that is at least n.
func roundUp(n int) int {
	for scale := 1; ; scale *= 10 {
		for _, digits := range []int{1, 2, 3, 4, 5, 6, 8, 10, 12, 15} {
			if digits*scale >= n {
				return digits * scale
			}
		}
	}
}
