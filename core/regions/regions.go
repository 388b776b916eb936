// Package regions runs one fleet on several stores, one in each region. This package says who
// the regions are. Under it, split keeps their counters, and replica their documents and records.
//
// Settings only give the stores' addresses. Who holds which part of a limit follows from the
// Roster, which is kept in the stores, so instances whose settings differ still agree on that.
package regions

import (
	"github.com/weir-limiter/weir/core/documents"
	"github.com/weir-limiter/weir/core/fleet"
	"github.com/weir-limiter/weir/core/store"
)

// The most regions at one time, and in a roster's whole life.
const (
	maxActive  = 5
	MaxMembers = 32
)

// Region is this instance's way to one region's store.
type Region struct {
	Name      string
	Backend   store.Backend
	Fleet     *fleet.Store // its pipeline, with its own breakers
	Documents documents.Client
	Records   *documents.Records
}

// View is what an instance knows of the regions at one moment. It is never changed.
type View struct {
	Roster
	// Regions has an entry for each of the Members. It is nil for one that is retired, or that
	// this instance has no address for, and which therefore counts as out of reach.
	Regions []*Region
	// Own is this instance's region, and Here its ID. Until it is a member, Here is -1.
	Own  *Region
	Here int
	// Provisional says that no store has shown a roster yet, so the one member is a guess.
	Provisional bool
}
