package rules

// trie has a state for each start of some words. It is Aho and Corasick's automaton,
// which finds all the words in one pass over a text. State 0 is the empty text.
type trie struct {
	states []trieState
	bytes  []byte      // the one that leads to each state
	firsts *[256]int32 // the children of state 0, by their byte
}

type trieState struct {
	from, to int32 // its children
	word     int32 // the number, from 1, of the word that it spells
	fallback int32 // the longest other state that its text ends with
	found    int32 // the longest word's state that its text ends with
}

// newTrie takes some distinct words in order, none of them empty.
func newTrie(words []string) (t trie) {
	type below struct{ first, end, depth int }
	t.states, t.bytes = make([]trieState, 1), make([]byte, 1)
	for at, queue := 0, []below{{0, len(words), 0}}; len(queue) > 0; at, queue = at+1, queue[1:] {
		b := queue[0]
		if len(words[b.first]) == b.depth {
			b.first++
			t.states[at].word = int32(b.first)
		}
		t.states[at].from = int32(len(t.states))
		for b.first < b.end {
			first, c := b.first, words[b.first][b.depth]
			for b.first < b.end && words[b.first][b.depth] == c {
				b.first++
			}
			t.states, t.bytes, queue = append(t.states, trieState{}), append(t.bytes, c), append(queue, below{first, b.first, b.depth + 1})
		}
		t.states[at].to = int32(len(t.states))
	}
	t.link()
	return t
}

// link relies on the states' order: shorter texts come first.
func (t *trie) link() {
	t.firsts = new([256]int32)
	for parent := range t.states {
		for at := t.states[parent].from; at < t.states[parent].to; at++ {
			s, c := &t.states[at], t.bytes[at]
			if parent == 0 {
				t.firsts[c] = at
			} else {
				s.fallback = t.step(t.states[parent].fallback, c)
			}
			if s.found = at; s.word == 0 {
				s.found = t.states[s.fallback].found
			}
		}
	}
}

// child returns 0 if there is none.
func (t *trie) child(at int32, c byte) int32 {
	s := &t.states[at]
	children := t.bytes[s.from:s.to]
	if len(children) == 0 {
		return 0
	}
	if i := int(c - children[0]); i < len(children) && children[i] == c { // they are in order, and often a run of digits
		return s.from + int32(i)
	}
	for i, b := range children {
		if b == c {
			return s.from + int32(i)
		}
	}
	return 0
}

func (t *trie) step(at int32, c byte) int32 {
	for ; at != 0; at = t.states[at].fallback {
		if next := t.child(at, c); next != 0 {
			return next
		}
	}
	return t.firsts[c]
}
