package store

import (
	"crypto/sha256"
	"fmt"
)

// Key names a counter. It is a hash, so that no value a user sends can collide
// with another by construction or break a store's syntax.
type Key [11]byte

// KeyOf hashes a counter's full identity, namespace included.
func KeyOf(identity []byte) Key {
	sum := sha256.Sum256(identity)
	return Key(sum[:len(Key{})])
}

// KeyOfName hashes the name of a document or a collection. Stored data is found by it.
func KeyOfName(namespace, name string) Key { return KeyOf(fmt.Appendf(nil, "%q%q", namespace, name)) }
