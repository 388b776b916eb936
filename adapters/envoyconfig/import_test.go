package envoyconfig_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/weir-limiter/weir/adapters/envoyconfig"
	"github.com/weir-limiter/weir/adapters/rulefile"
	"github.com/weir-limiter/weir/core/rules"
	"github.com/weir-limiter/weir/tests/rig"
)

// The verdicts themselves are compared with Envoy ratelimit's in tests/e2e/grpc.

func importText(t *testing.T, config string) (string, error) {
	text, err := envoyconfig.Import(rig.WriteFile(t, filepath.Join(t.TempDir(), "edge.yaml"), config))
	return string(text), err
}

func TestTheManualsExampleHoweverItIsSaved(t *testing.T) {
	const page, heading = "guides/envoy.md", "From Envoy ratelimit"
	config, want := rig.CodeBlocks(t, page, heading, "text")[0], rig.CodeBlocks(t, page, heading, "yaml")[0]
	windows := strings.ReplaceAll(config, "\n", "\r\n")
	wide, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(windows)
	rig.Must(t, err)
	for name, saved := range map[string]string{
		"plain": config, "BOM": "\ufeff" + config, "CRLF": windows, "CR": strings.ReplaceAll(config, "\n", "\r"), "UTF-16": wide,
		"capitals": strings.Replace(config, "second", "SECOND", 1),
		"every field, as a program writes it": strings.Replace(config, "indexer}",
			"indexer, rate_limit: null, descriptors: [], shadow_mode: no, quota_mode: false, detailed_metric: true, metadata: {}}\nname: edge", 1),
	} {
		if got, err := importText(t, saved); got != want || err != nil {
			t.Errorf("%s: %v\n%s", name, err, got)
		}
	}
}

func TestAFolderAsKubernetesMountsIt(t *testing.T) {
	dir := t.TempDir()
	config := func(domain, key string) string {
		return fmt.Sprintf("{domain: %s, descriptors: [{key: %s, rate_limit: {unit: week, requests_per_unit: 1_000}}]}", domain, key)
	}
	rig.Must(t, os.Mkdir(filepath.Join(dir, "..data"), 0o700))
	rig.WriteFile(t, filepath.Join(dir, "..data", "a.yaml"), config("shop", "user"))
	rig.WriteFile(t, filepath.Join(dir, "..data", "old.yaml"), "not a config")
	rig.Must(t, os.Symlink("..data/a.yaml", filepath.Join(dir, "a.yaml")))
	rig.Must(t, os.Symlink(".", filepath.Join(dir, "loop")))
	rig.WriteFile(t, filepath.Join(dir, "b.yml"), "kind: ConfigMap\ndata:\n  one.yaml: |\n    "+config("shop", "team")+"\n  two.yaml: |\n    "+config("bank", "user"))
	for _, name := range []string{"README.md", "kustomization.yaml", "a.yaml.bak"} {
		rig.WriteFile(t, filepath.Join(dir, name), "resources: []")
	}
	owners := rig.WriteFile(t, filepath.Join(dir, "OWNERS"), "* @team")
	rig.WriteFile(t, filepath.Join(dir, "extra"), config("mall", "user"))
	rig.WriteFile(t, filepath.Join(dir, "c.yaml"), "# all of it\r\n---\r\nkind: Service\r\n---\r\nkind: List\r\nitems:\r\n- {kind: ConfigMap, data: {log: debug, c: '"+config("cafe", "user")+"'}}\r\n---\r\n")
	text, err := envoyconfig.Import(dir)
	rig.Must(t, err)
	set, err := rulefile.Parse(text)
	rig.Must(t, err)
	var got []string
	for _, r := range set.Rules {
		got = append(got, r.Name+" "+r.Base.Rate.String())
	}
	if want := "[shop.user 1000/7day shop.team 1000/7day bank.user 1000/7day cafe.user 1000/7day mall.user 1000/7day]"; fmt.Sprint(got) != want {
		t.Errorf("got %v, want %s", got, want)
	}
	for path, want := range map[string]string{t.TempDir(): "there is no config", filepath.Join(dir, "absent"): "no such file", owners: "not valid YAML"} {
		if _, err := envoyconfig.Import(path); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

const hourly = "rate_limit: {unit: hour, requests_per_unit: 1}"

func TestWhatCannotBeCarriedOverIsNamed(t *testing.T) {
	for descriptor, want := range map[string]string{
		"{key: a, quota_mode: true}":                                              "quota_mode cannot be carried over",
		"{key: a, metadata: {tier: gold}}":                                        "metadata cannot be carried over",
		"{key: 'a*'}":                                                             "is a wildcard",
		"{key: 'a,b', " + hourly + "}":                                            `"a,b" is not a usable name`,
		"{key: a/24, " + hourly + "}":                                             "cannot be carried over",
		"{key: first_name, " + hourly + "}":                                       "never mixes keys",
		"{key: first, value: '*'}":                                                "same key and value as the one at",
		"{value: a}":                                                              "has no key",
		"{key: a, ratelimit: {}}":                                                 `"ratelimit" is not a field`,
		"{key: a, value: [b]}":                                                    "value is a list",
		"{key: a, shadow_mode: maybe}":                                            "true or false",
		"{key: a, value: b, share_threshold: true}":                               "needs a value with a *",
		"{key: a, rate_limit: {unit: fortnight}}":                                 "is not second, minute",
		"{key: a, rate_limit: {unit: day, unlimited: true}}":                      "keep one",
		"{key: a, rate_limit: {unit: day, requests_per_unit: -1}}":                "not a whole number",
		"{key: a, rate_limit: {unit: day, name: self, replaces: [{name: self}]}}": "another limit",
		"{key: a, descriptors: [{key: a, descriptors: [{key: a_2, " + hourly + "}]}]}": "as an earlier key is",
		"{key: a": "not valid YAML",
	} {
		_, err := importText(t, "domain: edge\ndescriptors:\n  - {key: first, value: '*'}\n  - "+descriptor+"\n")
		if err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), "edge.yaml:4: ") {
			t.Errorf("%s: got %v, want line 4 and %q", descriptor, err, want)
		}
	}
}

func TestTooManyLimitsAreRefused(t *testing.T) {
	var config strings.Builder
	config.WriteString("domain: edge\ndescriptors:\n")
	for i := range rules.MaxRules + 5 {
		fmt.Fprintf(&config, "  - {key: user, value: u%d, %s}\n", i, hourly)
	}
	if _, err := importText(t, config.String()); err == nil || strings.Count(err.Error(), "10000 rules") != 1 {
		t.Errorf("got %v", err)
	}
}

// Envoy ratelimit has had stars inside a value only since the version that the other test runs.
func TestEachValueGetsOneRule(t *testing.T) {
	const route = "httproute/shop/api/rule/0/match/0/*"
	config := "domain: edge\ndescriptors:\n"
	for _, descriptor := range []string{
		"key: k", "key: k, value: 'a*z'", "key: k, value: 'a*m*z'", "key: k, value: 'a*'", "key: k, value: abz", "key: k, value: '<<'",
		"key: k, value: 10.0.0.0/8", "key: k, value: 'digest:sha256:1'", "key: api_key, value: sk-live", "key: '" + route + "', value: '" + route + "'",
	} {
		config += "  - {" + descriptor + ", " + hourly + "}\n"
	}
	text, err := importText(t, config)
	rig.Must(t, err)
	if strings.Contains(text, "sk-live") {
		t.Errorf("a secret is in the clear:\n%s", text)
	}
	set, err := rulefile.Parse([]byte(text))
	rig.Must(t, err)
	for entry, want := range map[string]string{
		"k=abz": "edge.k-abz", "k=amz": "edge.k-a-anyz", "k=ab": "edge.k-a-any", "k=z": "edge.k", "k=": "edge.k", "k=<<": "edge.k",
		"k=10.0.0.0/8": "edge.k", "k=10.0.0.1": "edge.k", "k=digest:sha256:1": "edge.k",
		"api_key=sk-live": "edge.api_key", route + "=" + route: "edge.httproute-shop-api-rule-0-match-0-any",
	} {
		key, value, _ := strings.Cut(entry, "=")
		d, _ := rules.DescriptorOf([]string{key}, []rules.Attribute{{Name: key, Value: value}, {Name: "domain", Value: "edge"}})
		var m rules.Matches
		set.MatchDescriptors(&m, []rules.Descriptor{d}, nil, nil, 0)
		if len(m.List) != 1 {
			t.Fatalf("%s matches %d rules of\n%s", entry, len(m.List), text)
		}
		if own := strings.ContainsAny(value, "</:") && key == "k"; own == (m.List[0].Tier == m.List[0].Rule.Base) {
			t.Errorf("%s should have an override: %v", entry, own)
		}
		hashed := key == "api_key" // its name leaves the secret out
		if got := m.List[0].Rule.Name; !hashed && got != want || hashed && (!strings.HasPrefix(got, want+"-") || len(got) != len(want)+9) {
			t.Errorf("%s matches %s, want %s", entry, got, want)
		}
	}
}

func TestNoValueOrKeyIsTakenForWeirsSyntax(t *testing.T) {
	text, err := importText(t, "domain: edge\ndescriptors:\n  - {key: a+b, value: 'x,y', "+hourly+"}\n  - {key: k, value: ^x, "+hourly+"}")
	rig.Must(t, err)
	set, err := rulefile.Parse([]byte(text))
	if rig.Must(t, err); len(set.Warnings()) > 0 {
		t.Error(set.Warnings())
	}
}

func TestANameStaysWithItsValue(t *testing.T) {
	owners := map[string]string{}
	for _, values := range [][]string{{"Acme", "日本"}, {"acme", "中国", "Acme", "日本"}, {"a*", "a-any"}, {"a-any", "a*"}} {
		config := "domain: d\ndescriptors:\n"
		for _, value := range values {
			config += "  - {key: org, value: '" + value + "', " + hourly + "}\n"
		}
		text, err := importText(t, config)
		rig.Must(t, err)
		set, err := rulefile.Parse([]byte(text))
		rig.Must(t, err)
		for i, r := range set.Rules {
			if owner, known := owners[r.Name]; known && owner != values[i] {
				t.Errorf("%s was that of %s, and is now that of %s", r.Name, owner, values[i])
			}
			owners[r.Name] = values[i]
		}
	}
}

func TestAFaultInALaterDocumentHasItsLineInTheFile(t *testing.T) {
	if _, err := importText(t, "kind: Service\n---\ndomain: d\ndescriptors: [{value: a}]\n"); err == nil || !strings.Contains(err.Error(), "edge.yaml:4: ") {
		t.Errorf("got %v", err)
	}
}
