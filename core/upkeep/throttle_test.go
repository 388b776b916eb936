package upkeep_test

import (
	"testing"
	"time"

	"github.com/weir-limiter/weir/core/upkeep"
)

func TestThrottleOutlivesAClockSetBack(t *testing.T) {
	var throttle upkeep.Throttle
	for _, step := range []struct {
		second int64
		want   bool
	}{{9000, true}, {9059, false}, {9060, true}, {9059, false}, {5000, true}, {5001, false}, {5060, true}} {
		if got := throttle.Allow(step.second*1e6, time.Minute); got != step.want {
			t.Errorf("at second %d: got %t, want %t", step.second, got, step.want)
		}
	}
}
