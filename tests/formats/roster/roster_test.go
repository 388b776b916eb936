// Package roster_test opens the roster of regions that each release stored. See tests/formats/README.md.
package roster_test

import (
	"bytes"
	"os"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/weir-limiter/weir/adapters/store/redis"
	"github.com/weir-limiter/weir/core/store"
	"github.com/weir-limiter/weir/tests/rig"
)

// A sample is from the store of us, which joined eu before that was retired.
func TestSamples(t *testing.T) {
	const adminKey = "the-operators-own-key"
	samples, err := filepath.Glob("testdata/*.json")
	if err != nil || len(samples) == 0 {
		t.Fatal("no samples:", err)
	}
	for _, sample := range samples {
		body, err := os.ReadFile(sample)
		rig.Must(t, err)
		url := rig.Redis(t).URL
		backend, err := redis.Open(redis.Options{URL: url})
		rig.Must(t, err)
		_, err = backend.Put(t.Context(), "regions", store.Document{Body: body}, 0)
		rig.Must(t, err)
		rig.Must(t, backend.Close())
		s := rig.Weir(t, "--regions", "us="+url, "--region", "us", "--admin-key", adminKey, "--store-timeout", "10s")
		listed := s.Do("GET", "/v1/admin/regions", "", "X-Weir-Key", adminKey).Body
		if !regexp.MustCompile(`"eu".*"retired":"2027-01-04T19:00:00Z".*"us".*"joined":"2027-01-04T18:00:00Z"`).Match(listed) ||
			bytes.Contains(body, []byte("released")) != bytes.Contains(listed, []byte(`"released":"2027-01-04T20:00:00Z"`)) {
			t.Errorf("%s is listed as %s", sample, listed)
		}
	}
}
