package durable

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"slices"

	"github.com/weir-limiter/weir/core/counters"
	"github.com/weir-limiter/weir/core/meter"
	"github.com/weir-limiter/weir/core/store"
)

// A batch is records, and then their checksum, since bbolt checks none of the data that it
// holds. tests/formats/README.md has the layout.
const (
	batchSize  = 32 << 10 // bbolt needs unbroken room for each, and damage loses a whole one
	keySize    = len(store.Key{})
	headerSize = keySize + 1 + 4
	sumSize    = 4
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// batches encodes records.
type batches struct {
	size int

	done  [][]byte
	open  []byte
	rules []string // that the open batch has named
	state []byte
}

func (b *batches) add(r *counters.Record) {
	out := append(append(b.open, r.Key[:]...), r.Fill)
	out = binary.LittleEndian.AppendUint32(out, r.Expiry)
	if place := slices.Index(b.rules, r.Rule); place >= 0 {
		out = binary.AppendUvarint(out, uint64(place+1))
	} else {
		out, b.rules = appendField(append(out, 0), []byte(r.Rule)), append(b.rules, r.Rule)
	}
	b.state = r.Encode(b.state[:0])
	out = appendField(out, b.state)
	b.size += len(out) - len(b.open)
	if b.open = out; len(out) >= batchSize {
		b.finish()
		b.open = make([]byte, 0, batchSize+256)
	}
}

// finish ends the open batch, and returns them all.
func (b *batches) finish() [][]byte {
	if len(b.open) > 0 {
		b.done = append(b.done, binary.LittleEndian.AppendUint32(b.open, crc32.Checksum(b.open, castagnoli)))
		b.open, b.rules = nil, b.rules[:0]
	}
	return b.done
}

func appendField(dst, field []byte) []byte {
	return append(binary.AppendUvarint(dst, uint64(len(field))), field...)
}

// readBatch visits a batch's records. The visitor may keep their entries.
func readBatch(batch []byte, visit func(*counters.Record)) error {
	end := len(batch) - sumSize
	if end <= 0 || crc32.Checksum(batch[:end], castagnoli) != binary.LittleEndian.Uint32(batch[end:]) {
		return fmt.Errorf("%w: a batch fails its checksum", errDamaged)
	}
	var rules []string
	var r counters.Record
	for in := (batchReader{rest: batch[:end]}); len(in.rest) > 0; {
		header, place := in.take(uint64(headerSize)), in.number()
		if place == 0 {
			rules = append(rules, string(in.take(in.number())))
			place = uint64(len(rules))
		}
		state, err := meter.Decode(in.take(in.number()))
		switch {
		case in.short || place > uint64(len(rules)):
			return fmt.Errorf("%w: a record is cut short", errDamaged)
		case err != nil:
			return errors.Join(errNewerFormat, err)
		}
		r = counters.Record{
			Key: store.Key(header), Fill: header[keySize], Expiry: binary.LittleEndian.Uint32(header[keySize+1:]),
			Rule: rules[place-1], State: state,
		}
		visit(&r)
	}
	return nil
}

type batchReader struct {
	rest  []byte
	short bool
}

func (r *batchReader) take(n uint64) (field []byte) {
	if r.short = r.short || n > uint64(len(r.rest)); !r.short {
		field, r.rest = r.rest[:n], r.rest[n:]
	}
	return field
}

func (r *batchReader) number() uint64 {
	n, size := binary.Uvarint(r.rest)
	r.rest, r.short = r.rest[max(size, 0):], r.short || size <= 0
	return n
}
