package replay

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/weir-limiter/weir/adapters/trafficlog"
	"github.com/weir-limiter/weir/tests/e2e/replay/traffic"
)

// cpuTime is the process's, which a busy machine changes less than the time that passes.
func cpuTime(b *testing.B) time.Duration {
	var usage syscall.Rusage
	if err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage); err != nil {
		b.Fatal(err)
	}
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// benchmarkEachFormat times a job at two sizes, which should do as many lines a second. Each log is a
// temporary file, the largest about 1 GB. For peak memory, pipe tests/e2e/replay/generate into weir replay.
func benchmarkEachFormat(b *testing.B, job func(b *testing.B, path string, lines int)) {
	for _, format := range slices.Sorted(maps.Keys(traffic.Formats)) {
		for _, lines := range []int{100_000, 1_000_000} {
			b.Run(fmt.Sprintf("%s/%d", format, lines), func(b *testing.B) {
				log, err := os.Create(filepath.Join(b.TempDir(), "log"))
				if err == nil {
					err = errors.Join(traffic.Write(log, traffic.Formats[format], lines, 10_000), log.Sync(), log.Close())
				}
				if err != nil {
					b.Fatal(err)
				}
				before := cpuTime(b)
				for b.Loop() {
					job(b, log.Name(), lines)
				}
				b.ReportMetric(float64(lines*b.N)/b.Elapsed().Seconds(), "lines/s")
				b.ReportMetric(float64(lines*b.N)/(cpuTime(b)-before).Seconds(), "lines/cpu-s")
			})
		}
	}
}

// BenchmarkRead reads and sorts.
func BenchmarkRead(b *testing.B) {
	benchmarkEachFormat(b, func(b *testing.B, path string, lines int) {
		reader := trafficlog.NewReader(trafficlog.Options{Attributes: []string{"client", "method", "path"}})
		if err := newLogs(&Options{}, reader).read(path); err != nil {
			b.Fatal(err)
		}
		if log, err := reader.Log(); err != nil || log.Len() != lines {
			b.Fatalf("error %v, or not every line was read", err)
		}
	})
}

// BenchmarkReplay also decides and counts.
func BenchmarkReplay(b *testing.B) {
	const rules = `
- {name: per-client, key: [client], rate: 2/s, burst: 20}
- {name: orders, match: {method: POST, path: /order/*}, rate: 50/s}`
	benchmarkEachFormat(b, func(b *testing.B, path string, lines int) {
		tr := &trial{Options{Logs: []string{path}}, filepath.Dir(path)}
		if v := tr.must(b, "", rules).Verdicts[0]; v.Allowed+v.Refused != lines || v.Refused == 0 {
			b.Fatalf("%d allowed and %d refused", v.Allowed, v.Refused)
		}
	})
}
