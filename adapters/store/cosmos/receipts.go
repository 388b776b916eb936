package cosmos

import (
	"context"
	"encoding/binary"
	"encoding/json"
	"hash/crc32"
	"math/rand/v2"
	"slices"

	"github.com/weir-limiter/weir/core/meter"
	"github.com/weir-limiter/weir/core/store"
)

// Only one write can follow an ETag. So a counter lists its last writes, each as a hash of the
// ETag that it followed and a random number. An instance that got no reply looks there for the
// ETag that it wrote on. A list that is cut short, or was dropped, only leaves fewer answers.
const (
	receiptSize                  = 8
	fewestReceipts, mostReceipts = 2, 48
	// A write is priced by the KB, so receipts take only the room that is left in the last one.
	priceStep   = 1024
	systemBytes = 260 // about what Cosmos DB adds to an item, with the name of the list
	// After a failure, instances ask one by one while the others write on. So for a while the list may take 2 KB more.
	spareReceipts, spareFor = 192, 15 * meter.Second
	// fenceLife is how long an empty counter keeps a late write from creating the item.
	fenceLife = 10 * 60 * meter.Second
)

type receipt [receiptSize]byte

func newReceipt(etag string) (r receipt) {
	binary.BigEndian.PutUint64(r[:], uint64(crc32.ChecksumIEEE([]byte(etag)))<<32|uint64(rand.Uint32()))
	return r
}

func (r receipt) follows(etag string) bool {
	return binary.BigEndian.Uint32(r[:]) == crc32.ChecksumIEEE([]byte(etag))
}

// spare is how many receipts a list may have beyond its usual room.
func (s *Store) spare() int {
	if since := s.clock.now() - s.failedAt.Load(); since >= 0 && since < spareFor {
		return spareReceipts
	}
	return 0
}

// list adds the receipt, if any, and drops the oldest that have no room. That of the item's
// creation stays: an instance that has not seen a counter begins by trying to create it.
func (item *counterItem) list(earlier []byte, r *receipt, spare int) {
	if item.Receipts = nil; r != nil {
		earlier = slices.Concat(earlier, r[:])
	}
	if len(earlier) == 0 {
		return
	}
	body, _ := json.Marshal(item)                                               // it has no field that can fail
	room := (priceStep - (len(body)+systemBytes)%priceStep) % priceStep * 3 / 4 // in base64
	keep := min(min(max(room/receiptSize, fewestReceipts), mostReceipts)+spare, len(earlier)/receiptSize)
	item.Receipts = earlier[len(earlier)-keep*receiptSize:]
	if keep > 0 && receipt(earlier).follows("") {
		item.Receipts = slices.Concat(earlier[:receiptSize], item.Receipts[receiptSize:])
	}
}

// lostWrite is a write to a counter that got no reply.
type lostWrite struct {
	id, etag string // of the item, and the one that it was to follow
	receipt  receipt
	at       int64 // when its groups were run
	lapses   int64 // when an item that it created may be deleted
}

// inquiry returns the write's store.Unsure.Ask.
func (s *Store) inquiry(w *lostWrite) func(context.Context) (store.Inquiry, error) {
	return store.AskUntilAnswered(func(ctx context.Context) (store.Inquiry, error) {
		for {
			if fate, err := s.ask(ctx, w); err == nil || !outrun(err) {
				return store.Inquiry{Fate: fate, At: w.at}, err
			} else if !sleep(ctx, clashWait/2+jitter(clashWait)) {
				return store.Inquiry{}, store.ErrBusy
			}
		}
	})
}

// ask reads the fate of the write. If that has not been applied, it never will be.
func (s *Store) ask(ctx context.Context, w *lostWrite) (store.Fate, error) {
	entry, err := s.cache.hold(ctx, w.id)
	if err != nil {
		return store.Untold, err
	}
	defer s.cache.release(entry)
	var item counterItem
	etag, err := s.read(ctx, entry, "", &item)
	if err != nil || w.etag == "" && s.clock.now() >= w.lapses { // it may have come and gone
		return store.Untold, err
	}
	if etag == w.etag {
		return store.Lost, s.fence(ctx, entry, etag, item)
	}
	for listed := range slices.Chunk(item.Receipts, receiptSize) {
		switch {
		case len(listed) < receiptSize:
		case receipt(listed) == w.receipt:
			return store.Applied, nil
		case receipt(listed).follows(w.etag):
			return store.Lost, nil
		}
	}
	return store.Untold, nil
}

// fence uses up an ETag, by writing the counter as it is.
func (s *Store) fence(ctx context.Context, entry *entry, etag string, item counterItem) error {
	if etag == "" {
		item = counterItem{ID: entry.id, TTL: ttlFor(fenceLife)}
	}
	item.list(item.Receipts, new(newReceipt(etag)), s.spare())
	etag, err := s.write(ctx, entry, etag, item)
	if err == nil {
		entry.remember(etag, item)
	}
	return err
}
