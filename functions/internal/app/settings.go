package app

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/weir-limiter/weir/core/rules"
)

// Settings are what all three programs are told: by flags or WEIR_ variables in
// `weir serve`, and by the variables alone on Functions and Lambda.
type Settings struct {
	Store             string        `env:"WEIR_STORE" placeholder:"URL" help:"Where counters live: memory:// (the default), redis://, rediss://, cosmos://HOST/DATABASE/CONTAINER or gossip://."`
	Regions           string        `env:"WEIR_REGIONS" placeholder:"NAME=URL,..." help:"Every region's store, the same list on every instance, in place of --store."`
	Region            string        `env:"WEIR_REGION" placeholder:"NAME" help:"Which of --regions this instance is in."`
	StoreAuth         string        `env:"WEIR_STORE_AUTH" default:"key" help:"key: the URL's password, or WEIR_STORE_KEY. entra: an Azure identity."`
	StoreKey          string        `env:"WEIR_STORE_KEY" hidden:""`
	StoreTimeout      time.Duration `env:"WEIR_STORE_TIMEOUT" placeholder:"250ms" help:"How long a check waits for the store: 250ms, or 750ms on Cosmos DB."`
	Namespace         string        `env:"WEIR_NAMESPACE" default:"default" help:"Deployments that share a store share nothing else."`
	Rules             string        `env:"WEIR_RULES" placeholder:"FILE" help:"A file that owns the rules and is reloaded when it changes. Without it the store owns them."`
	InitialRules      string        `env:"WEIR_INITIAL_RULES" placeholder:"FILE" help:"The rules in force until a set is saved in the store. The default is 10/s with burst 100 for each client."`
	DataDir           string        `env:"WEIR_DATA_DIR" placeholder:"DIR" help:"Where memory:// keeps its rules and quotas, and an instance on a shared store what it needs to start without it. The default is under the user's config folder."`
	TrustedProxies    []string      `env:"WEIR_TRUSTED_PROXIES" placeholder:"CIDR" help:"Proxies to skip, from the right, in X-Forwarded-For."`
	ExpectedInstances int           `env:"WEIR_EXPECTED_INSTANCES" placeholder:"N" help:"The fleet's size, for an instance that has not yet learned it: 1, or 10 on Functions and Lambda."`
	MaxKeys           int           `env:"WEIR_MAX_KEYS" default:"1000000" help:"The most keys held in this process."`
	AccessSettings
	MonitoringSettings
}

var namespacePattern = regexp.MustCompile(`^[A-Za-z0-9._-]{1,64}$`)

// settingError names a setting both ways.
func settingError(flag, format string, args ...any) error {
	variable := "WEIR_" + strings.ToUpper(strings.ReplaceAll(flag, "-", "_"))
	return fmt.Errorf("--%s (%s): %w", flag, variable, fmt.Errorf(format, args...))
}

// check tidies the settings and returns all that is wrong with them.
func (s *Settings) check() error {
	var faults []error
	require := func(holds bool, flag, message string) {
		if !holds {
			faults = append(faults, settingError(flag, "%s", message))
		}
	}
	s.TrustedProxies = tidy(s.TrustedProxies, blanks+";")
	s.Regions, s.Region = strings.Trim(s.Regions, blanks+",\ufeff"), strings.ToLower(strings.TrimSpace(s.Region))
	require(s.Regions == "" || s.Store == "", "regions", "stands in place of --store (WEIR_STORE); give one of them")
	require(s.Regions == "" || s.Region != "", "region", "required with --regions: name the region that this instance is in")
	require(s.Regions != "" || s.Region == "", "regions", "required with --region: list every region's store, as in eu=URL,us=URL")
	require(s.StoreAuth == "key" || s.StoreAuth == "entra", "store-auth", "must be key or entra")
	require(s.StoreTimeout == 0 || s.StoreTimeout >= time.Millisecond && s.StoreTimeout <= time.Minute, "store-timeout", "must be from 1ms to 1m")
	require(namespacePattern.MatchString(s.Namespace), "namespace", "must be 1 to 64 letters, digits, dots, dashes or underscores")
	require(s.Rules == "" || s.InitialRules == "", "initial-rules", "has no use beside --rules, which owns the rules; give one of them")
	require(s.ExpectedInstances >= 0, "expected-instances", "must be 1 or more")
	require(s.MaxKeys > 0, "max-keys", "must be 1 or more")
	if _, err := rules.ParseProxies(s.TrustedProxies); err != nil {
		require(false, "trusted-proxies", err.Error())
	}
	return errors.Join(faults...)
}

// What people put between the items of a list, apart from commas.
const (
	lineEnds = "\r\n"
	blanks   = lineEnds + " \t"
)

// tidy splits a comma-separated list at those separators too, and drops spaces, empty items and a file's byte order mark.
func tidy(items []string, separators string) (kept []string) {
	for _, item := range items {
		for part := range strings.FieldsFuncSeq(item, func(r rune) bool { return r == '\ufeff' || strings.ContainsRune(separators, r) }) {
			if part = strings.TrimSpace(part); part != "" {
				kept = append(kept, part)
			}
		}
	}
	return kept
}
