// Package app turns settings into a node with its routes and monitoring, for all three programs.
package app

import (
	"errors"
	"log/slog"

	"github.com/weir-limiter/weir/adapters/inbound/access"
	"github.com/weir-limiter/weir/adapters/inbound/httpapi"
	"github.com/weir-limiter/weir/core/fleet"
	"github.com/weir-limiter/weir/core/node"
	"github.com/weir-limiter/weir/core/rules"
	"github.com/weir-limiter/weir/core/upkeep"
)

// Host is what a program adds to the settings.
type Host struct {
	Log     *slog.Logger
	Version string
	// Local says that only this machine can call. No API key is needed then, and an
	// admin key is made up if none is set.
	Local bool
	TLS   TLSSettings
	// Listen is the address that the program serves on, if it chooses one.
	Listen string
	// NoDisk says that the user's config folder does not outlive the process.
	NoDisk bool
	// Gossip opens a gossip:// store, and VetGossip lists what a rule set asks of it in
	// vain. Only the plain server has them.
	Gossip    GossipOpener
	VetGossip func(*rules.Set) error
}

// App is one running instance.
type App struct {
	*node.Node
	API   *httpapi.API
	Guard *access.Guard
	// MadeUpAdminKey is set if the app chose the admin key.
	MadeUpAdminKey string

	settings Settings
	host     Host
	log      *slog.Logger
	tasks    []upkeep.Task
	routes   []httpapi.Route
	openAPI  [][]byte // of the routes

	storage
	monitoring
}

// Start checks the settings and starts an instance. It does not wait for the store.
func Start(settings Settings, host Host) (*App, error) {
	a := &App{settings: settings, host: host}
	a.startLog()
	s := &a.settings
	callers, err := a.readAccess()
	if err = errors.Join(err, s.check()); err != nil {
		return nil, err
	}
	options := node.Options{
		Log: a.log, AuditLog: a.logs.AuditLogger(),
		Fleet: fleet.Options{
			Namespace: s.Namespace, Timeout: s.StoreTimeout, ExpectedInstances: s.ExpectedInstances, MaxKeys: s.MaxKeys,
		},
	}
	a.signTickets(&options, callers.Keys)
	a.observeWith(&options)
	for _, step := range []func(*node.Options) error{a.openStore, a.openNode} {
		if err := step(&options); err != nil {
			return nil, err
		}
	}
	if err := a.startMonitoring(callers.TLS); err != nil {
		return nil, err
	}
	a.startGuard(callers)
	a.addAdminRoutes()
	proxies, _ := rules.ParseProxies(s.TrustedProxies) // checked above
	a.API = httpapi.New(httpapi.Options{
		Engine: a.Engine, Guard: a.Guard, TrustedProxies: proxies, Health: a.health,
		Routes: a.routes, OpenAPI: a.openAPI, Log: a.log,
	})
	a.Start(a.tasks...)
	return a, nil
}

// Stop ends the upkeep and lets go of the store.
func (a *App) Stop() {
	_ = a.Node.Stop(func() { a.flushAudit(); a.stopMonitoring() }) // the process is ending
}

func (a *App) health() httpapi.Health {
	return httpapi.Health{Ready: a.Ready(), Degraded: a.Degraded()}
}
