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

// BenchmarkReplay reads, sorts, decides and counts. Both sizes should do as many lines a second.
// Each log is written to a temporary file, the largest about 1 GB. For peak memory, pipe tests/e2e/replay/generate into weir replay.
func BenchmarkReplay(b *testing.B) {
	const rules = `
- {name: per-client, key: [client], rate: 2/s, burst: 20}
- {name: orders, match: {method: POST, path: /order/*}, rate: 50/s}`
	for _, format := range slices.Sorted(maps.Keys(traffic.Formats)) {
		for _, lines := range []int{100_000, 1_000_000} {
			b.Run(fmt.Sprintf("%s/%d", format, lines), func(b *testing.B) {
				tr := newTrial(b)
				tr.Logs = []string{filepath.Join(tr.dir, "log")}
				log, err := os.Create(tr.Logs[0])
				if err == nil {
					err = errors.Join(traffic.Write(log, traffic.Formats[format], lines, 10_000), log.Sync(), log.Close())
				}
				if err != nil {
					b.Fatal(err)
				}
				before := cpuTime(b)
				for b.Loop() {
					if v := tr.must(b, "", rules).Verdicts[0]; v.Allowed+v.Refused != lines || v.Refused == 0 {
						b.Fatalf("%d allowed and %d refused", v.Allowed, v.Refused)
					}
				}
				b.ReportMetric(float64(lines*b.N)/b.Elapsed().Seconds(), "lines/s")
				b.ReportMetric(float64(lines*b.N)/(cpuTime(b)-before).Seconds(), "lines/cpu-s")
			})
		}
	}
}
