package admin_test

import (
	"context"
	"encoding/json"
	"fmt"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/valyala/fasthttp"

	"github.com/weir-limiter/weir/adapters/inbound/access"
	"github.com/weir-limiter/weir/adapters/inbound/admin"
	"github.com/weir-limiter/weir/adapters/inbound/httpapi"
	"github.com/weir-limiter/weir/adapters/rulefile"
	"github.com/weir-limiter/weir/core/audit"
	"github.com/weir-limiter/weir/core/node"
	"github.com/weir-limiter/weir/core/store"
	"github.com/weir-limiter/weir/tests/rig"
	"github.com/weir-limiter/weir/tests/simstore"
)

const withAccounts = `accounts: [api_key, tenant]
rules:
  - {name: quota, key: [tenant], algorithm: fixed_window, rate: 10/day}
  - {name: free, match: {plan: free}, key: [tenant], rate: 1/s}
  - {name: users, key: [tenant, user], rate: 100/s}
`

// billingStore keeps all that was written to records, and fails after so many writes.
type billingStore struct {
	*simstore.Store
	written    strings.Builder
	writesLeft atomic.Int64
}

func (s *billingStore) WriteRecords(ctx context.Context, in store.Collection, writes []store.Write) {
	if s.writesLeft.Add(-1) == -1 {
		store.FailWrites(writes, simstore.ErrDown)
		return
	}
	for _, w := range writes {
		s.written.WriteString(w.ID + string(w.Body))
	}
	s.Store.WriteRecords(ctx, in, writes)
}

type billing struct {
	t         *testing.T
	api       *httpapi.API
	node      *node.Node
	store     *billingStore
	upgrading bool
	tag       string // of the last answer
}

func withBilling(t *testing.T, test func(b *billing)) {
	synctest.Test(t, func(t *testing.T) {
		b := &billing{t: t, store: &billingStore{Store: simstore.New()}}
		b.store.writesLeft.Store(-1)
		n, err := node.New(node.Options{Store: b.store, Compile: rulefile.Parse, Log: quiet, Rules: []byte(withAccounts)})
		rig.Must(t, err)
		n.Start()
		defer n.Stop(nil) //nolint:errcheck // a stand-in closes well
		b.node = n
		b.api = httpapi.New(httpapi.Options{
			Guard: access.New(access.Options{Keys: []access.Key{{Role: access.Admin, Secret: "admin"}}}),
			Routes: admin.Routes(admin.Options{
				Book: n.Book, Warnings: n.Warnings, Usage: n.Usage, Loss: n.Loss, Blocks: n.Blocks, Documents: n.Documents, Accounts: n.Accounts, Engine: n.Engine, Audit: audit.New(n.Documents, nil, quiet), Outage: n.Outage, Oldest: oldestIf(&b.upgrading),
			}),
		})
		test(b)
	})
}

// call takes a request line with any header after it. A part that starts with ! must be missing from the answer.
func (b *billing) call(request, body string, status int, parts ...string) string {
	b.t.Helper()
	var ctx fasthttp.RequestCtx
	words := strings.Fields(request)
	ctx.Request.Header.SetMethod(words[0])
	ctx.Request.Header.Set("X-Weir-Key", "admin")
	if ctx.Request.SetRequestURI("/v1/admin/" + words[1]); len(words) > 2 {
		ctx.Request.Header.Set(words[2], words[3])
	}
	ctx.Request.SetBodyString(body)
	b.api.Handle(&ctx)
	got := string(ctx.Response.Body())
	for _, part := range append(parts, "") {
		if part, missing := strings.CutPrefix(part, "!"); ctx.Response.StatusCode() != status || strings.Contains(got, part) == missing {
			b.t.Fatalf("%s: got %d %.900s\nwant %d with %q", request, ctx.Response.StatusCode(), got, status, parts)
		}
	}
	b.tag = string(ctx.Response.Header.Peek("ETag"))
	return got
}

func TestOneAccount(t *testing.T) {
	withBilling(t, func(b *billing) {
		const acme = `{"attributes": {"plan": "pro"}, "limits": {"quota": {"rate": "50/day"}}}`
		b.call("GET accounts", "", 200, `{"name":"api_key","secret":true}`, `"limit":"10/day, fixed_window"`)
		b.call("GET accounts/tenant/acme", "", 404, "no account for tenant=acme", `"limit":10`)
		b.call("PUT accounts/user/ann", acme, 404, "only for api_key, tenant")
		b.call("PUT accounts/tenant/acme If-Match *", acme, 412)
		b.call("PUT accounts/tenant/acme", "", 400)
		b.call("PUT accounts/tenant/acme", `{"limits": {"quota": {"rate": "5/h"}}}`, 400, "another period", `"faults"`)
		b.call("PUT accounts/tenant/acme", `{"value": "other"}`, 400, "another account")
		b.call("PUT accounts/tenant/acme If-None-Match *", acme, 200)
		b.call("PUT accounts/tenant/acme If-None-Match *", acme, 412)
		shown := b.call("GET accounts/Tenant/acme", "", 200, `"rule":"quota"`, `"account":true,"limit":50`, `!"free"`, `!"users"`)
		first := b.tag
		b.call("PUT accounts/tenant/acme If-Match "+first, strings.Replace(shown, "50/day", "60/day", 1), 200)
		b.call("PUT accounts/tenant/acme If-Match "+first, acme, 412)
		b.call("DELETE accounts/tenant/acme If-Match "+first, "", 412)
		b.call("POST credits", `{"rule": "quota", "attributes": {"tenant": "acme"}, "amount": 5, "id": "gift"}`, 200)
		b.call("GET accounts/tenant?value=acme", "", 200, `"limit":60,"remaining":65`, `"credits":[`)

		b.call("PUT rules?restart=true", strings.Replace(withAccounts, "name: quota", "name: monthly", 1), 200, `"rules":3`)
		b.call("GET accounts/tenant?problems=true", "", 200, `"problems":["there is no rule \"quota\"`)
		b.call("PUT accounts/tenant/acme", `{"blocked": true, "limits": {"quota": {"rate": "60/day"}}}`, 200, "problems")
		b.call("POST accounts/tenant", "tenant,quota.rate\nacme,60/day", 200)
		b.call("PUT accounts/tenant/acme", acme, 400, "no rule")
		b.call("DELETE accounts/tenant/acme", "", 200)
		b.call("DELETE accounts/tenant/acme", "", 404)
		b.call("GET audit?action=account", "", 200, "Set the account of tenant=acme to none (was {")
		for _, value := range []string{"a/b", "a//b/", "50%", "a b?c", "../.."} {
			b.call("PUT accounts/tenant?value="+url.QueryEscape(value), "{}", 200)
			if value != "../.." {
				b.call("GET accounts/tenant/"+url.PathEscape(value), "", 200, `"value":"`+value+`"`)
			}
		}
	})
}

func TestATemporaryOverrideComesBeforeAnAccountsLimit(t *testing.T) {
	withBilling(t, func(b *billing) {
		const check = `{"attributes": {"tenant": "acme"}}`
		b.call("PUT accounts/tenant/acme", `{"attributes": {"client": "eu"}, "limits": {"quota": {"rate": "50/day"}}}`, 200)
		b.call("POST try", check, 200, `"limit":50`)
		b.call("POST override", `{"rule": "quota", "match": {"client": "eu"}, "rate": "7/day", "for": "1min"}`, 200) // no rule reads client
		b.call("POST try", check, 200, `"limit":7`)
		b.call("GET accounts/tenant/acme", "", 200, `"limit":7`, "override_id")
		time.Sleep(time.Minute + time.Second)
		b.call("POST try", check, 200, `"limit":50`)
	})
}

func TestASecretIsNeitherStoredNorShown(t *testing.T) {
	withBilling(t, func(b *billing) {
		const hidden, check = "!sk-live", `{"attributes": {"api_key": "sk-live"}}`
		b.call("PUT accounts/tenant/acme", `{"limits": {"quota": {"rate": "50/day"}}}`, 200)
		b.call("PUT accounts/api_key/sk-live", `{"attributes": {"tenant": "acme"}}`, 200, hidden, "digest:sha256:")
		b.call("GET accounts/api_key/sk-live", "", 200, hidden, `"limit":50`)
		b.call("GET accounts/api_key/sk-live-2", "", 404, hidden)
		var page admin.AccountPage
		rig.Must(t, json.Unmarshal([]byte(b.call("GET accounts/api_key?text=sk-live", "", 200, hidden)), &page))
		listed, _ := json.Marshal(page.Accounts[0])
		b.call("DELETE accounts/api_key/"+page.Accounts[0].Value, "", 200)
		b.call("POST try", check, 200, `"limit":10`)
		b.call("POST accounts/api_key", string(listed), 200)
		b.call("POST accounts/api_key", "api_key\nsk-live-3", 200)
		b.call("POST try", check, 200, `"limit":50`)
		for _, route := range []string{"key", "key/reset"} {
			b.call("POST "+route, `{"rule": "quota", `+check[1:], 200, `"key":{"tenant":"acme"}`, `"limit":50`)
		}
		b.call("POST credits", `{"rule": "quota", "amount": 5, "id": "gift", `+check[1:], 200, `"tenant":"acme"`)
		if b.call("GET audit", "", 200, hidden, "api_key=sha256:"); strings.Contains(b.store.written.String(), "sk-live") {
			t.Error("the store was given the secret")
		}
		b.call("PUT rules?restart=true", "secret: [tenant]\n"+withAccounts, 200)
		b.call("GET accounts/tenant", "", 200, "!acme")
		b.call("GET accounts/api_key", "", 200, "!acme", "is secret")
	})
}

func TestASecretInAListOfExceptionsIsSavedAsADigest(t *testing.T) {
	withBilling(t, func(b *billing) {
		b.call("PUT rules/spared", `{"rate": "1/s", "unless": [{"plan": "pro"}, {"api_key": "sk-live"}]}`, 200, "!sk-live", "digest:sha256:")
		b.call("GET rules", "", 200, "!sk-live")
		b.call("POST try", `{"attributes": {"api_key": "sk-live"}}`, 200, "!spared")
		b.call("POST try", `{"attributes": {"api_key": "other"}}`, 200, "spared")
	})
}

func tenants(n int) string {
	lines := []string{"tenant,plan,email"}
	for i := range n {
		lines = append(lines, fmt.Sprintf("t%d,%s,x", i, []string{"Pro", "free", "free"}[i%3]))
	}
	return strings.Join(lines, "\n")
}

func TestImportAndSearch(t *testing.T) {
	withBilling(t, func(b *billing) {
		b.call("POST accounts/tenant", tenants(2500)+"\nt7,pro,x", 400, "line 2502: line 9 has the same account")
		b.call("POST accounts/tenant?check=true", tenants(3), 200, `"ids":[`)
		b.call("GET accounts/tenant", "", 200, `"accounts":[]`)
		b.store.writesLeft.Store(1)
		b.call("POST accounts/tenant", tenants(2500), 503, "before line 2002 are saved", "safe to repeat")
		b.call("GET accounts/tenant/t1999", "", 200)
		b.call("POST accounts/tenant", tenants(2500), 200, `{"accounts":2500,"unread":["email"]}`)

		for query, want := range map[string]int{"limit=999": 2500, "text=plan%3Dpro": 834, "text=T249&limit=4": 11, "text=t249&limit=1": 11, "text=nobody": 0} {
			seen, calls := map[string]int{}, 0
			for page := (admin.AccountPage{}); calls == 0 || page.Next != ""; calls++ {
				after := page.Next
				page = admin.AccountPage{}
				rig.Must(t, json.Unmarshal([]byte(b.call("GET accounts/tenant?"+query+"&after="+url.QueryEscape(after), "", 200)), &page))
				for _, a := range page.Accounts {
					if seen[a.Value]++; seen[a.Value] > 1 {
						t.Fatalf("%s lists %s twice", query, a.Value)
					}
				}
			}
			if len(seen) != want {
				t.Errorf("%s lists %d, want %d", query, len(seen), want)
			}
		}
		b.call("GET accounts/tenant?limit=1&limit=2", "", 400, "is given twice")
		b.call("GET accounts/tenant?limit=0", "", 400, "from 1 to 1000")
		for _, since := range []string{"2030-01-31", "2030-01-31T18:00:00+01:00", "2030-01-31t18:00z", "2030-01-31%2018:00:00Z", "2030-01-31%2018:00+01:00"} {
			b.call("GET audit?since="+since, "", 200, "!tenant")
		}
		b.call("GET audit?since=2030-01-31%2018:00", "", 400, "a date or a time")
		b.call("GET accounts/tenant?text=t2&limit=1", "", 200, `"value":"t2"`)
		b.call("GET accounts/tenant?limit=1 X-Weir-Query text=t%33", "", 200, `"value":"t3"`)
	})
}

func TestAValueThatTheRulesWouldPassOverIsRefused(t *testing.T) {
	withBilling(t, func(b *billing) {
		b.call("PUT accounts/tenant/old", `{"attributes": {"day": "14th"}}`, 200, `"unread":["day"]`)
		b.call("PUT rules", withAccounts+`  - {name: monthly, algorithm: fixed_window, rate: 9/month, anchor_day: day}
  - {name: yearly, algorithm: fixed_window, rate: 9/year, start: since}`, 200)
		for _, day := range []string{"14th", "2026-03-14", "32", "0", "14,00"} {
			b.call("POST accounts/tenant", "tenant;day\na;"+day, 400, "a number from 1 to 31")
		}
		b.call("POST accounts/tenant", "tenant,since\na,03/04/2026", 400, "write a date")
		b.call("PUT accounts/tenant/a", `{"attributes": {"plan": "Free"}}`, 400, `the rules say \"free\"`)
		b.call("POST accounts/tenant", "tenant,plan\na,\"x\ny\"", 400, "control character")
		b.call("POST accounts/tenant", "tenant,day,since,plan,notes\na,14,2026-03-14,pro,\"x\ny\"", 200)
		b.call("POST accounts/tenant", "tenant,blocked\nold,true", 200)
		b.call("GET accounts/tenant?problems=true", "", 200, `"value":"old"`, `!"value":"a"`)
	})
}

func TestATableChangesOnlyItsColumns(t *testing.T) {
	withBilling(t, func(b *billing) {
		b.call("PUT accounts/tenant/a", `{"blocked": true, "attributes": {"plan": "free", "x": "y"}, "limits": {"quota": {"rate": "50/day"}, "users": {"rate": "5/s", "burst": 7}}}`, 200)
		b.call("POST accounts/tenant", "tenant,plan,users.rate\na,pro,6/s", 200, `"changed":1}`)
		b.call("POST accounts/tenant", `{"columns": {"attributes.x": true}}`+"\n"+`{"value": "a"}`, 200, `"changed":1}`)
		b.call("GET accounts/tenant/a", "", 200, `{"plan":"pro"},"limits":{"quota":{"rate":"50/day"},"users":{"rate":"6/s","burst":7}},"blocked":true`)
		b.call("POST accounts/tenant?check=true", "tenant,blocked,quota.rate\na,,", 200, `"changed":1,"unblocked":1,"unlimited":1`)
		b.call("POST accounts/tenant", `{"value": "a"}`, 200)
		b.call("GET accounts/tenant/a", "", 200, `"value":"a","rules"`)
		b.call("GET audit", "", 200, "unblocked: 1, with a limit of their own removed: 1")
	})
}

func TestACreditCanBeTakenBackByItsListedID(t *testing.T) {
	withBilling(t, func(b *billing) {
		const key = `{"rule": "quota", "attributes": {"tenant": "a"}, `
		b.call("POST credits", key+`"amount": 5, "id": 1042}`, 400, `\"id\" cannot be a JSON number`)
		b.call("POST credits", key+`"amount": 5, "id": "1042"}`, 200)
		var page struct {
			Rules []struct{ Credits []struct{ ID string } }
		}
		rig.Must(t, json.Unmarshal([]byte(b.call("GET accounts/tenant/a", "", 404)), &page))
		b.call("POST credits/revoke", key+`"id": "`+page.Rules[0].Credits[0].ID+`"}`, 200, `"revoked":5`)
	})
}

func TestAccountsWaitForAnUpgradeToEnd(t *testing.T) {
	withBilling(t, func(b *billing) {
		b.upgrading = true
		b.call("PUT accounts/tenant/acme", "{}", 409, "earlier release")
		b.call("POST accounts/tenant", tenants(1), 409, "earlier release")
		b.call("PUT rules", "rules: [{name: accounts, rate: 1/s}]", 200)
		b.call("PUT rules", withAccounts, 409, "earlier release")
	})
}

func TestNoExportAfterALossUntilItIsAccepted(t *testing.T) {
	withBilling(t, func(b *billing) {
		for _, text := range []string{withAccounts, "rules: []"} {
			b.call("PUT rules?restart=true", strings.Replace(text, "rules: []", "rules:\n", 1)+"  - {name: calls, algorithm: fixed_window, rate: 9/h, usage: true}", 200)
			b.call("POST loss/accept", "", 200, `"accepted":false`)
			b.call("GET usage?rule=calls", "", 200)
			b.store.Wipe()
			time.Sleep(48 * time.Second)
			if b.call("GET accounts", "", 200, `"lost":true`); text == withAccounts {
				b.call("PUT accounts/tenant/acme", "{}", 200)
				b.call("GET accounts/tenant?text=acme", "", 200, "acme")
				b.call("GET accounts/tenant", "", 409, "lost its data")
			}
			b.call("GET usage?rule=calls&format=csv", "", 409, "weir accept-loss")
			b.call("POST loss/accept", "", 200, `"accepted":true`)
			b.call("GET usage?rule=calls", "", 200)
			b.call("GET audit", "", 200, "Accept that")
		}
	})
}
