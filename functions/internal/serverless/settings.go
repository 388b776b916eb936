package serverless

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"strings"

	"github.com/caarlos0/env/v11"

	"github.com/weir-limiter/weir/functions/internal/app"
)

const expectedInstances = 10

// readSettings does without kong, which reads them for `weir serve`: code that finds methods
// by reflection, as kong and text/template do, makes the linker keep 12 MB of unused ones.
func readSettings() (app.Settings, error) {
	s, err := env.ParseAsWithOptions[app.Settings](env.Options{DefaultValueTagName: "default"})
	if fault, ok := errors.AsType[env.ParseError](err); ok {
		field, _ := reflect.TypeOf(s).FieldByName(fault.Name)
		err = fmt.Errorf("%s: %w", field.Tag.Get("env"), fault.Err)
	}
	if err == nil && s.Regions == "" && (s.Store == "" || strings.HasPrefix(strings.ToLower(s.Store), "memory:")) {
		err = errors.New("WEIR_STORE is not set, or is memory://: instances can share limits only through a store, such as rediss://HOST:10000")
	}
	s.ExpectedInstances = cmp.Or(s.ExpectedInstances, expectedInstances)
	if s.Rules == "" && s.InitialRules == "" {
		s.InitialRules = packagedRules()
	}
	return s, err
}

// packagedRules is the file that `make package RULES=FILE` put in the zip, if it did.
func packagedRules() string {
	path := filepath.Join(filepath.Dir(os.Args[0]), "rules.yaml")
	if _, err := os.Stat(path); os.IsNotExist(err) {
		return ""
	}
	return path
}
