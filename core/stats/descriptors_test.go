package stats_test

import (
	"testing"
	"time"

	"github.com/weir-limiter/weir/adapters/rulefile"
	"github.com/weir-limiter/weir/adapters/store/memory"
	"github.com/weir-limiter/weir/core/limiter"
	"github.com/weir-limiter/weir/core/rulebook"
	"github.com/weir-limiter/weir/core/rules"
	"github.com/weir-limiter/weir/core/stats"
)

func TestEachDescriptorCountsUnderItsRule(t *testing.T) {
	set, err := rulefile.Parse([]byte(`rules:
  - {name: user, descriptor: user, algorithm: sliding_log, rate: 1/h}
  - {name: robot, descriptor: robot, action: exempt}`))
	if err != nil {
		t.Fatal(err)
	}
	recorder := stats.NewRecorder(func() *rulebook.Edition { return &rulebook.Edition{Set: set} })
	engine := limiter.New(limiter.Options{Store: memory.New(10), Rules: limiter.Fixed(set), Observe: recorder.Record})
	var call limiter.Request
	for _, key := range []string{"user", "robot", "other"} {
		d, _ := rules.DescriptorOf([]string{key}, nil)
		call.AddDescriptor(d)
	}
	call.Descriptors[2].Limit = rules.Rate{Count: 5, Period: time.Hour}
	for range 2 {
		engine.Check(t.Context(), &call, new(limiter.Decision))
	}
	user, robot, all := recorder.Rule(set, set.Rule("user")), recorder.Rule(set, set.Rule("robot")), recorder.All()
	if user.Allowed != 1 || user.Refused != 1 || robot.Exempt != 1 || all != user {
		t.Errorf("user has %+v, robot %+v and all %+v", user, robot, all)
	}
}
