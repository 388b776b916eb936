package cors

import (
	"testing"
	"time"
)

func TestPreflightsStayFreeAfterTheClockIsSetBack(t *testing.T) {
	var a Allowance
	a.bucket("192.0.2.1").Store(time.Now().Add(time.Hour).UnixNano()) // as a Take left it, an hour ahead
	if !a.Take("192.0.2.1") {
		t.Error("the address has no free preflight until the clock has caught up")
	}
}
