// Package release numbers Weir's releases, so that an instance can hold back what an older
// one in its fleet would misread.
package release

// Number is a release's place in their order.
type Number int64

// The first change after a release that instances of it must not meet adds a number here.
const (
	Unknown Number = iota // of a fleet that has not been counted, which may hold any release
	First
	Second
	Third

	Current = Third
)
