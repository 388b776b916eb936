// Package credited lists the families of counters that have been given credit. A key is a hash, so
// nothing else can tell that an edit of the rules would leave balances behind.
package credited

import (
	"context"
	"encoding/hex"
	"errors"
	"slices"

	"github.com/weir-limiter/weir/core/documents"
	"github.com/weir-limiter/weir/core/store"
)

const name = "credited"

var kind = documents.Kind{Format: 1}

// List is a stored format.
type List struct {
	Families []string `json:"families"`
}

// Has reports whether some counter of the family was given credit.
func (l *List) Has(family []byte) bool {
	return l != nil && slices.Contains(l.Families, hex.EncodeToString(family))
}

// Read returns nil if no credit was ever given.
func Read(ctx context.Context, client documents.Client) (*List, error) {
	doc := documents.Open[List](client, kind, name)
	err := documents.ReadAll(ctx, doc)
	return doc.Value, err
}

// Add lists the family.
func Add(ctx context.Context, client documents.Client, family []byte) error {
	for doc := documents.Open[List](client, kind, name); ; {
		if err := documents.ReadAll(ctx, doc); err != nil || doc.Value.Has(family) {
			return err
		}
		if err := doc.Write(ctx, merge(doc.Value, &List{[]string{hex.EncodeToString(family)}})); !errors.Is(err, store.ErrConflict) {
			return err
		}
	}
}

// Copier merges the lists of several regions.
var Copier = documents.Merging(kind, name, merge)

func merge(ours, theirs *List) *List {
	if ours == nil {
		return theirs
	}
	for _, family := range theirs.Families {
		if !slices.Contains(ours.Families, family) {
			ours = &List{append(slices.Clip(ours.Families), family)}
		}
	}
	return ours
}
