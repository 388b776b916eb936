package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"path/filepath"
	"slices"
)

// metric is one column of results.
type metric struct {
	title    string
	decimals int
	more     bool // more is better
}

var (
	throughput  = metric{title: "Decisions/s", more: true}
	p50         = metric{title: "p50 µs"}
	p99         = metric{title: "p99 µs"}
	cpuCost     = metric{title: "CPU µs a decision", decimals: 2}
	redisCost   = metric{title: "of which Redis", decimals: 2}
	redisPing   = metric{title: "Redis ping µs"}
	nanoseconds = metric{title: "ns a check"}
	allocations = metric{title: "Allocations", decimals: 2}
	keyBytes    = metric{title: "Bytes a key"}

	metrics = []metric{throughput, p50, p99, cpuCost, redisCost, redisPing, nanoseconds, allocations, keyBytes, localShare, crossings}
)

// figures are the results of one round.
type figures map[metric]float64

// round measures a cell for some seconds.
type round func(seconds int) figures

// cell is one subject under one workload: a row of a table.
type cell struct {
	subject subject
	variant string // what sets it apart from the subject's other cells in the table
	workload
	open  func(*scope, *cell) round // starts the subject and warms it up
	build string                    // the Weir binary; empty for this checkout's

	rounds []figures
}

func (c *cell) label() string {
	label := c.subject.title
	if c.variant != "" {
		label = c.variant
	}
	if c.build != "" {
		label += " (" + filepath.Base(c.build) + ")"
	}
	return label
}

// values returns what the rounds measured, in ascending order.
func (c *cell) values(m metric) (values []float64) {
	for _, f := range c.rounds {
		if value, ok := f[m]; ok {
			values = append(values, value)
		}
	}
	slices.Sort(values)
	return values
}

func (c *cell) has(m metric) bool { return len(c.values(m)) > 0 }

func (c *cell) median(m metric) float64 {
	values := c.values(m)
	return (values[(len(values)-1)/2] + values[len(values)/2]) / 2
}

// table is a set of cells that are compared with each other.
type table struct {
	name, title string
	cells       []*cell
	targets     []target
}

type suite struct {
	name, title     string
	rounds, seconds int
	tables          []*table
}

func (s suite) nameOf(t *table, c *cell) string { return s.name + "/" + t.name + "/" + c.label() }

// run measures and prints each table. One that fails does not stop the others.
func (s suite) run(ctx context.Context, out io.Writer) error {
	fmt.Fprintf(out, "\n## %s\n", s.title)
	if s.rounds > 1 {
		fmt.Fprintf(out, "\nMedian of %d interleaved rounds of %d s.\n", s.rounds, s.seconds)
	}
	var failures []error
	var outcomes [][]string
	for _, t := range s.tables {
		if ctx.Err() != nil {
			return errors.New(s.name + " was interrupted")
		}
		log.Printf("measuring %s/%s", s.name, t.name)
		if err := s.measure(ctx, t); err != nil {
			failures = append(failures, err)
			fmt.Fprintf(out, "\n### %s\n\nFAILED: %v\n", t.title, err)
			continue
		}
		printResults(out, t)
		outcomes = append(outcomes, t.outcomes()...)
	}
	printTargets(out, outcomes)
	return errors.Join(failures...)
}

func (s suite) measure(ctx context.Context, t *table) error {
	scopes, measures := make([]*scope, len(t.cells)), make([]round, len(t.cells))
	for i, c := range t.cells {
		scopes[i] = &scope{ctx: ctx}
		defer scopes[i].close()
		if err := scopes[i].try(func() { measures[i] = c.open(scopes[i], c) }); err != nil {
			return fmt.Errorf("%s: %w", s.nameOf(t, c), err)
		}
	}
	for n := range s.rounds {
		for turn := range t.cells {
			i := (n + turn) % len(t.cells) // nobody always goes first
			c := t.cells[i]
			if err := scopes[i].try(func() { c.rounds = append(c.rounds, measures[i](s.seconds)) }); err != nil {
				return fmt.Errorf("%s: %w", s.nameOf(t, c), err)
			}
		}
	}
	return nil
}
