package app

import (
	"context"

	"github.com/weir-limiter/weir/adapters/inbound/admin"
	"github.com/weir-limiter/weir/adapters/inbound/dashboard"
)

func (a *App) addAdminRoutes() {
	options := admin.Options{Book: a.Book, Blocks: a.Blocks, Accounts: a.Accounts, Audit: a.Audit, Engine: a.Engine, Pacer: a.Pacer, Outage: a.Outage, Oldest: a.AwaitOldest}
	options.Usage, options.Buffered, options.Regions = a.Usage, a.host.NoDisk, a.Regions
	options.Documents, options.Warnings, options.Loss = a.Documents, a.Warnings, a.Loss
	if a.Replica != nil { // another region's store stands in for the own
		options.Outage = a.Documents.Outage
	}
	if a.storeKind == "gossip" { // each node has documents of its own
		options.Blocks = nil
	}
	a.routes = append(a.routes, admin.Routes(options)...)
	a.routes = append(a.routes, dashboard.Routes(a.tokenEndpoint)...)
	a.openAPI = append(a.openAPI, admin.OpenAPI)
}

func (a *App) tokenEndpoint() string {
	signIn, _ := a.Guard.SignIn() // the page is told of a provider that does not answer
	return signIn.TokenEndpoint
}

// flushAudit is the last try for entries that the store has not taken. They are in the log.
func (a *App) flushAudit() {
	ctx, cancel := context.WithTimeout(context.Background(), a.Documents.Timeout)
	defer cancel()
	a.Audit.Flush(ctx)
}
