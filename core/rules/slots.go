package rules

import "unicode/utf8"

// slot numbers an attribute within one Set.
type slot int32

// slots numbers the attributes that some rule reads, so that a check looks each name up once.
type slots struct {
	byName map[string]slot
	names  []string
	forms  []form
	// asSent has a second slot for some attributes with a normal form, which rules with a descriptor read.
	asSent map[slot]slot
	// hints is quicker than the map. By a name's first and last letter, it gives the
	// likely slot plus 1, or 0 if no such name is read in any letter case.
	hints [256]slot
}

func hint(name string) byte { return name[0]&31*9 + name[len(name)-1]&31 }

func (s *slots) add(name string, f form) slot {
	at := slot(len(s.names))
	s.byName[name], s.names, s.forms = at, append(s.names, name), append(s.forms, f)
	if s.hints[hint(name)] == 0 {
		s.hints[hint(name)] = at + 1
	}
	return at
}

// twin returns the slot that holds the same attribute in a plainer form.
func (s *slots) twin(of slot, f form) slot {
	at, known := s.asSent[of]
	if !known {
		at = slot(len(s.names))
		s.asSent, s.names, s.forms = with(s.asSent, of, at), append(s.names, s.names[of]), append(s.forms, f)
	}
	return at
}

// find takes a name in any letter case.
func (s *slots) find(name string, room *scratch) (at slot, read bool) {
	if name == "" {
		return 0, false
	}
	likely := s.hints[hint(name)] - 1
	switch {
	case likely < 0 && name[0]|name[len(name)-1] < utf8.RuneSelf:
		return 0, false
	case likely >= 0 && s.names[likely] == name:
		return likely, true
	}
	at, read = s.byName[room.fold(name)]
	return at, read
}
