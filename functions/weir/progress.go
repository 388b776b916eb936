package main

import (
	"fmt"
	"io"
	"os"
	"time"

	"github.com/mattn/go-isatty"
)

// progressLine tells on standard error how far long work has come: in one place on a terminal, and now and then in a log.
type progressLine struct {
	out        io.Writer
	start, end string // of a line
	every      time.Duration
	last       time.Time
}

func newProgressLine() *progressLine {
	if isatty.IsTerminal(os.Stderr.Fd()) {
		return &progressLine{os.Stderr, "\r\x1b[K", "", 100 * time.Millisecond, time.Now()}
	}
	return &progressLine{os.Stderr, "", "\n", time.Second, time.Now()}
}

// of returns the function that counts one stage. A total of 0 is not known.
func (p *progressLine) of(stage string, total int) func(done int) {
	return func(done int) {
		if time.Since(p.last) < p.every {
			return
		}
		count := fmt.Sprint(done)
		if p.last = time.Now(); total > 0 {
			count += fmt.Sprint(" of ", total)
		}
		fmt.Fprintf(p.out, "%s%s %s accounts%s", p.start, stage, count, p.end)
	}
}

func (p *progressLine) clear() { fmt.Fprint(p.out, p.start) }
