package app

import (
	"cmp"
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"

	"github.com/weir-limiter/weir/adapters/store/cosmos"
	"github.com/weir-limiter/weir/adapters/store/datadir"
	"github.com/weir-limiter/weir/adapters/store/entra"
	"github.com/weir-limiter/weir/adapters/store/memory"
	"github.com/weir-limiter/weir/adapters/store/redis"
	"github.com/weir-limiter/weir/core/node"
	"github.com/weir-limiter/weir/core/rules"
	"github.com/weir-limiter/weir/core/store"
)

// storage is where the app keeps its state.
type storage struct {
	storeKind string
	backend   store.Backend // if instances share it
	// vetRules, if set, returns the rules.Faults of a set that the store cannot honour.
	vetRules func(*rules.Set) error
}

// GossipOpener joins a gossip:// fleet. It is the host's, so that the serverless programs do not link it.
type GossipOpener func(*Settings, *slog.Logger) (store.Store, error)

// openStore gives the node its counters and documents.
func (a *App) openStore(o *node.Options) (err error) {
	if a.settings.Regions != "" {
		return a.openRegions(o)
	}
	scheme, rest, _ := strings.Cut(cmp.Or(a.settings.Store, "memory://"), "://")
	switch a.storeKind = strings.ToLower(scheme); {
	case a.storeKind == "memory" && rest == "":
		return a.openMemory(o)
	case a.storeKind == "gossip":
		return a.joinGossip(o)
	}
	if a.backend, err = a.openBackend(a.settings.Store); errors.Is(err, errScheme) {
		return settingError("store", "must be memory://, or a URL that starts with redis://, rediss://, cosmos:// or, for `weir serve`, gossip://")
	} else if err != nil {
		return settingError("store", "%w", err)
	}
	o.Store, o.Disk = a.backend, a.diskFor(a.backend)
	return nil
}

func (a *App) diskFor(backend store.Backend) node.Disk {
	if a.host.NoDisk && a.settings.DataDir == "" {
		return nil
	} else if dir := a.dataDir(); dir != "" {
		return datadir.Open(dir, backend)
	}
	return nil
}

// joinGossip shares counters alone. Documents stay in the node, so a file must own the rules.
func (a *App) joinGossip(o *node.Options) (err error) {
	s := &a.settings
	switch {
	case a.host.Gossip == nil:
		return settingError("store", "gossip:// is for `weir serve`: serverless instances freeze and cannot reach each other; use Redis or Cosmos DB")
	case s.Rules == "":
		return settingError("rules", "required with gossip://, which has no place to save rules: give every node the same file")
	case s.StoreAuth != "key":
		return settingError("store-auth", "must be key with gossip://")
	}
	if o.Store, err = a.host.Gossip(s, a.log); err != nil {
		return settingError("store", "%w", err)
	}
	o.Documents, a.vetRules = memory.NewDocuments(""), a.host.VetGossip
	return nil
}

// errScheme does not repeat the text, which may be a connection string with a password.
var errScheme = errors.New("must be a URL that starts with redis://, rediss:// or cosmos://")

func kindOf(url string) string {
	scheme, _, _ := strings.Cut(url, "://")
	return strings.ToLower(scheme)
}

func (a *App) openBackend(url string) (backend store.Backend, err error) {
	s := &a.settings
	var credential azcore.TokenCredential
	if s.StoreAuth == "entra" {
		if credential, err = entra.Credential(); err != nil {
			return nil, err
		}
	}
	switch kindOf(url) {
	case "redis", "rediss":
		return redis.Open(redis.Options{URL: url, Key: s.StoreKey, Credential: entra.Tokens(credential), Namespace: s.Namespace, Log: a.log})
	case "cosmos", "cosmos+http":
		return cosmos.Open(cosmos.Options{URL: url, Key: s.StoreKey, Credential: credential, Namespace: s.Namespace, Log: a.log})
	}
	return nil, errScheme
}

// dataDir is empty for a user with no config folder; saved rules then last as long as the process.
func (a *App) dataDir() string {
	dir := a.settings.DataDir
	if dir == "" {
		config, err := os.UserConfigDir()
		if err != nil {
			a.log.Warn("saved rules will not outlive this process: set --data-dir", "cause", err)
			return ""
		}
		dir = filepath.Join(config, "weir")
	}
	return filepath.Join(dir, "namespace-"+a.settings.Namespace)
}
