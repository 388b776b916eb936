// Package adaptive moves the rates of adaptive rules with the health of their backends.
//
// Each instance tallies its checks, reports and signals, and adds them to one document
// for each rule. Whoever first finds a window over takes the step for the whole fleet,
// in the same write, so the store's compare-and-swap lets exactly one do so.
package adaptive

const (
	gentlestCut = 0.85 // a cut leaves this much of the rate that was completed
	deepestCut  = 0.5
	cutCurve    = 0.025
	calmBelow   = 0.5  // of a threshold
	growthStep  = 0.01 // of the rate, for each calm window in a row
	mostGrowth  = 0.2
)

// evidence is what one window says of the backend.
type evidence struct {
	pressure  float64 // the worst measure, as a multiple of its threshold
	completed float64 // the rate that the backend kept up with
	inUse     bool    // the limit refused or delayed a request
}

// law returns the next rate, and how many windows in a row have now been calm. Rates are multiples of the rule's own.
func law(rate float64, calm int, e evidence) (float64, int) {
	switch {
	case e.pressure > 1:
		// Near the threshold the cut stays shallow: from a deep one the rate regrows so
		// fast that it overshoots, and is cut deeply again.
		over := e.pressure - 1
		return min(rate, e.completed*max(gentlestCut-cutCurve*over*over, deepestCut)), 0
	case e.pressure > calmBelow:
		return rate, 0
	}
	grown := rate * (1 + min(growthStep*float64(calm+1), mostGrowth))
	if !e.inUse { // an unused limit may recover to the rule's rate, but nothing shows that the backend can take more
		grown = max(min(grown, 1), rate)
	}
	return grown, calm + 1
}
