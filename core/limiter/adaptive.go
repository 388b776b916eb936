package limiter

import (
	"github.com/weir-limiter/weir/core/meter"
)

// nextStep is the retry time of a cost that an adaptive limit is too small for as yet. Nothing
// says when a cut ends, and a caller who stays away for long lets a warm-up start over.
const nextStep = meter.Second

// awaitGrowth turns a Never into a Later if only an adaptive rule's present rate makes it one.
func (d *Decision) awaitGrowth(l *Limit, o *meter.Outcome) {
	if o.Verdict != meter.Never || l.Rule.Adaptive == nil || d.Request == nil {
		return
	}
	room := d.Matches.List[l.Match].Limit.Size
	if d.Request.Priority != High {
		room -= l.Rule.Reserved(room)
	}
	if l.TooLarge = true; max(l.Cost, 1) <= room {
		o.Verdict, o.Wait = meter.Later, nextStep
	}
}
