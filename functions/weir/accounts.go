package main

import (
	"encoding/json"
	"errors"
	"net/http"
	"net/url"
	"os"
	"strings"

	"github.com/weir-limiter/weir/adapters/accountfile"
	"github.com/weir-limiter/weir/adapters/inbound/admin"
)

type accountsCommand struct {
	adminClient
	Get    accountsGetCommand    `cmd:"" help:"Print an account, with where it stands under each rule."`
	Set    accountsSetCommand    `cmd:"" help:"Create an account, or change parts of one."`
	Delete accountsDeleteCommand `cmd:"" help:"Delete an account."`
	Import accountsImportCommand `cmd:"" help:"Check a CSV or JSON Lines file, and then save all its accounts."`
	Export accountsExportCommand `cmd:"" help:"Print all accounts, as a file that import takes."`
}

type accountName struct {
	Attribute string `arg:"" help:"One of the rules' accounts, such as tenant."`
	Value     string `arg:"" help:"Whose account, such as acme."`
}

func (n accountName) call(method, note string) adminCall {
	return adminCall{method: method, path: accountsPath(n.Attribute), query: url.Values{"value": {n.Value}, "note": {note}}}
}

// accountsPath escapes dots too, since . and .. would be cleaned out of a path.
func accountsPath(attribute string) string {
	return "accounts/" + strings.ReplaceAll(url.PathEscape(attribute), ".", "%2E")
}

func printJSON(value any) error {
	out := json.NewEncoder(os.Stdout)
	out.SetIndent("", "  ")
	return out.Encode(value)
}

type accountsGetCommand struct{ accountName }

func (c *accountsGetCommand) Run(parent *accountsCommand) error {
	var account json.RawMessage
	if _, err := parent.ask(c.call(http.MethodGet, ""), &account); err != nil {
		return err
	}
	return printJSON(account)
}

type accountsDeleteCommand struct {
	accountName
	Note string `short:"m" help:"Why, for the audit trail."`
}

func (c *accountsDeleteCommand) Run(parent *accountsCommand) error {
	_, _, err := parent.send(c.call(http.MethodDelete, c.Note))
	return err
}

type accountsSetCommand struct {
	accountName
	Changes []string `arg:"" optional:"" name:"name=value" help:"Such as plan=pro, blocked=true or limits.quota.rate=50000/month. With no value, that part is removed."`
	Note    string   `short:"m" help:"Why, for the audit trail."`
}

// Run starts again if someone else changes the account meanwhile.
func (c *accountsSetCommand) Run(parent *accountsCommand) (err error) {
	for range 5 {
		if err = c.try(parent); statusOf(err) != http.StatusPreconditionFailed {
			break
		}
	}
	if refused, _ := errors.AsType[refusal](err); len(refused.Faults) > 0 {
		return errors.New(refused.Message) // these are no faults of the rules
	}
	return err
}

func (c *accountsSetCommand) try(parent *accountsCommand) (err error) {
	var old admin.Account
	call := c.call(http.MethodPut, c.Note)
	if call.ifMatch, err = parent.ask(c.call(http.MethodGet, ""), &old); err != nil && statusOf(err) != http.StatusNotFound {
		return err
	}
	call.onlyAdd = err != nil
	changed, err := accountfile.Change(old.Account, c.Changes)
	if err != nil {
		return err
	}
	call.body, _ = json.Marshal(changed)
	var saved admin.Account
	if _, err := parent.ask(call, &saved); err != nil {
		return err
	}
	printUnread(os.Stderr, saved.Unread)
	return printJSON(saved)
}
