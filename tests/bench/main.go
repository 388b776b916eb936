// Command bench measures Weir beside its peers and prints Markdown tables.
//
// A suite is a list of tables, and a table a list of cells. The cells of a table
// start together and take turns, round after round, so that a machine's drift
// falls on all of them alike. A wrong answer fails the run; a missed target does not.
package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"

	"github.com/weir-limiter/weir/tests/rig"
)

type options struct {
	suites, subjects, builds []string
	cells                    *regexp.Regexp
	rounds, seconds          int
	chart, redis             string
	list                     bool
}

func main() {
	log.SetFlags(0)
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, parseFlags())
	stop()
	if err != nil {
		log.Fatal(err)
	}
}

func parseFlags() options {
	o := options{suites: []string{"peers"}, builds: []string{""}, cells: regexp.MustCompile("")}
	flag.Func("suites", "comma-separated `names`, or all: "+strings.Join(suiteNames(), ", ")+" (default peers)", func(text string) error {
		if text == "all" {
			text = strings.Join(suiteNames(), ",")
		}
		return choose(&o.suites, text, suiteNames())
	})
	flag.Func("subjects", "comma-separated `names`: "+strings.Join(subjectNames(), ", ")+" (default all)", func(text string) error {
		return choose(&o.subjects, text, subjectNames())
	})
	flag.Func("cells", "run only the cells whose name, as -list prints it, matches this `regexp`", func(text string) (err error) {
		o.cells, err = regexp.Compile(text)
		return err
	})
	flag.Func("weir", "comma-separated absolute `paths` of Weir binaries to run side by side (default: build this checkout)", func(text string) error {
		o.builds = strings.Split(text, ",")
		return nil
	})
	flag.IntVar(&o.rounds, "rounds", 0, "rounds to take the median of (default: the suite's own)")
	flag.IntVar(&o.seconds, "seconds", 0, "seconds of load in a round (default: the suite's own)")
	flag.StringVar(&o.chart, "chart", "", "draw the peers suite in this SVG `file`")
	flag.StringVar(&o.redis, "redis", filepath.Join(rig.ToolsDir(), "redis-8.8", "bin"), "the `folder` that has redis-server and redis-cli")
	flag.BoolVar(&o.list, "list", false, "print the cells' names and run nothing")
	flag.Parse()
	return o
}

func choose(chosen *[]string, text string, known []string) error {
	*chosen = strings.Split(text, ",")
	for _, name := range *chosen {
		if !slices.Contains(known, name) {
			return fmt.Errorf("%q is not one of %s", name, strings.Join(known, ", "))
		}
	}
	return nil
}

func run(ctx context.Context, o options) error {
	chosen := o.selection()
	switch {
	case flag.NArg() > 0:
		return fmt.Errorf("%q is not a flag: see -help", flag.Arg(0))
	case o.rounds < 0 || o.seconds < 0:
		return errors.New("-rounds and -seconds must be positive")
	case len(chosen) == 0:
		return errors.New("no cell matches: see -suites all -list")
	case o.chart != "" && chosen[0].name != "peers":
		return errors.New("-chart needs the peers suite")
	case o.list:
		listCells(chosen)
		return nil
	}
	if err := raiseFileLimit(); err != nil {
		return err
	}
	if err := os.Setenv("PATH", o.redis+string(filepath.ListSeparator)+os.Getenv("PATH")); err != nil {
		return err
	}
	fmt.Println(hardware())
	var failures []error
	for _, s := range chosen {
		failures = append(failures, s.run(ctx, os.Stdout))
	}
	if err := errors.Join(failures...); err != nil || o.chart == "" {
		return err
	}
	return os.WriteFile(o.chart, drawChart(chosen[0].tables), 0o644)
}

// selection returns the suites, cut down to the cells that the options ask for.
func (o options) selection() (chosen []suite) {
	for _, s := range suites() {
		s.rounds, s.seconds = cmp.Or(o.rounds, s.rounds), cmp.Or(o.seconds, s.seconds)
		for _, t := range s.tables {
			t.cells = slices.DeleteFunc(perBuild(t.cells, o.builds), func(c *cell) bool {
				return !o.cells.MatchString(s.nameOf(t, c)) || o.subjects != nil && !slices.Contains(o.subjects, c.subject.name)
			})
		}
		s.tables = slices.DeleteFunc(s.tables, func(t *table) bool { return len(t.cells) == 0 })
		if slices.Contains(o.suites, s.name) && len(s.tables) > 0 {
			chosen = append(chosen, s)
		}
	}
	return chosen
}

// perBuild repeats each cell that runs the Weir binary, once for each build.
func perBuild(cells []*cell, builds []string) (all []*cell) {
	for _, c := range cells {
		if c.subject.name != weir.name || c.subject.start == nil {
			all = append(all, c)
			continue
		}
		for _, build := range builds {
			twin := *c
			twin.build = build
			all = append(all, &twin)
		}
	}
	return all
}

func listCells(chosen []suite) {
	for _, s := range chosen {
		for _, t := range s.tables {
			for _, c := range t.cells {
				fmt.Println(s.nameOf(t, c))
			}
		}
	}
}

// raiseFileLimit lets wrk open 1,024 connections. Go raises its own limit at start,
// and passes that on to children only once it has been set explicitly.
func raiseFileLimit() error {
	var limit syscall.Rlimit
	if err := syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit); err != nil {
		return err
	}
	return syscall.Setrlimit(syscall.RLIMIT_NOFILE, &limit)
}
