package rulefile

import (
	"strings"
	"testing"

	"github.com/weir-limiter/weir/core/rules"
)

const commented = `# Ours.
rules:
  # First.
  - name: a   # the API
    match: { path: "/api/*" }
    # Agreed in March.
    rate: 5/s # for now
    overrides:
      - { match: { plan: pro }, rate: 50/s }  # paid

  # Second.
  - { name: b, rate: 1/s }
secret: [session]
`

const anchored = `# Ours.
rules:
  # First.
  - &a
    name: a
    rate: 1/s   # agreed

  # Second.
  - <<: *a
    name: b # too

  - { name: c, <<: *a }
`

func TestAnEditKeepsTheRestOfTheText(t *testing.T) {
	swap := func(old, now string) string { return strings.Replace(commented, old, now, 1) }
	for name, c := range map[string]struct{ text, rule, fields, want string }{
		"a number":   {commented, "a", "rate: 7/s", swap("5/s", "7/s")},
		"no change":  {commented, "b", "rate: 1/s", commented},
		"a new mode": {commented, "a", "mode: shadow", swap("# paid\n", "# paid\n    mode: shadow\n")},
		"a flow map": {commented, "b", "burst: 3", swap("{ name: b, rate: 1/s }", "{name: b, rate: 1/s, burst: 3}")},
		"a new rule": {commented, "c", "{name: c, rate: 2/s}", swap("secret:", "  - name: c\n    rate: 2/s\nsecret:")},
		"a deletion": {commented, "b", "", swap("  - { name: b, rate: 1/s }\n", "")},
		"a new override": {commented, "a", "overrides: [{until: 2040-01-01, rate: 9/s}, {match: {plan: pro}, rate: 50/s}]",
			swap("overrides:\n", "overrides:\n      - until: \"2040-01-01\"\n        rate: 9/s\n")},
		"only spaces in a value": {"# Ours.\nrules:\n- name: a\n  unit: \"x y\"\n", "a", `unit: "xy"`, "# Ours.\nrules:\n- name: a\n  unit: xy\n"},
		"the first rule":         {"# Ours.\nrules: [] # none\n", "a", "name: a", "# Ours.\nrules: # none\n  - name: a\n"},
		"the last rule":          {"# Ours.\nrules:\n- name: a\n", "a", "", "# Ours.\nrules: []\n"},
		"a dash of its own":      {"rules:\n-\n  name: a\n# Next.\n- name: b\n", "a", "mode: shadow", "rules:\n- name: a\n  mode: shadow\n# Next.\n- name: b\n"},
		"a user of an anchor": {"rules:\n  - {name: a, key: &k [u]} # A.\n  - {name: b, key: *k} # B.\n", "b", "rate: 1/s",
			"rules:\n  - {name: a, key: &k [u]} # A.\n  - {name: b, key: *k, rate: 1/s} # B.\n"},
		"an anchor that goes": {"# Ours.\nrules:\n- {name: a, key: &k [u]}\n- {name: b, key: *k}\n- {name: c, key: *k}\n", "a", "",
			"# Ours.\nrules:\n  - {name: b, key: &k [u]}\n  - {name: c, key: *k}\n"},
		"an anchor that alters": {anchored, "a", "mode: shadow", strings.NewReplacer("- &a\n    name", "- name", "# agreed\n", "# agreed\n    mode: shadow\n",
			"<<: *a\n    name: b", "<<: &a\n      name: a\n      rate: 1/s\n    name: b").Replace(anchored)},
		"a rule that merges": {anchored, "b", "mode: shadow", strings.Replace(anchored, "# too\n", "# too\n    mode: shadow\n", 1)},
		"a merged field":     {anchored, "c", "rate: 2/s", strings.Replace(anchored, "\n  - { name: c, <<: *a }", "  - {name: c, <<: *a, rate: 2/s}", 1)},
		"rules in brackets":  {"# Ours.\nrules: [{name: a}]\n", "a", "rate: 2/s", "# Ours.\nrules: [{name: a, rate: 2/s}]\n"},
		"a block of text": {"# Ours.\nrules:\n- name: a\n  response:\n    body: |\n      Slow down.\n", "a", "mode: shadow",
			"# Ours.\nrules:\n- name: a\n  response:\n    body: |\n      Slow down.\n  mode: shadow\n"},
		"a folded text": {"# Ours.\nrules:\n- name: a\n  response:\n    message: >\n      Slow\n      down.\n- name: b\n", "a", "mode: shadow",
			"# Ours.\nrules:\n- name: a\n  response:\n    message: >\n      Slow down.\n\n  mode: shadow\n- name: b\n"},
		"JSON":                {`{"rules": [{"name": "a", "match": {"id": "007"}}]}`, "a", "rate: 1/s", "rules:\n  - name: a\n    match:\n      id: \"007\"\n    rate: 1/s\n"},
		"YAML inside a value": {"rules:\n- name: a\n", "a", `unit: "x\n- name: b # c"`, "rules:\n- name: a\n  unit: \"x\\n- name: b # c\"\n"},
	} {
		got, err := EditRule(c.text, c.rule, func(rule *rules.Node) (*rules.Node, error) {
			if c.fields == "" {
				return nil, nil
			}
			fields, err := Decode([]byte(c.fields))
			if rule == nil || err != nil {
				return fields, err
			}
			return With(rule, fields.Fields[0].Name, fields.Fields[0].Value), nil
		})
		if err != nil || got != c.want {
			t.Errorf("%s: %v, got\n%s\nwant\n%s", name, err, got, c.want)
		}
	}
}
