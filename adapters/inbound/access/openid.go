package access

import (
	"cmp"
	"errors"
	"net/netip"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/weir-limiter/weir/core/documents"
)

// OpenID says whose tokens to take.
type OpenID struct {
	Issuer    Issuer
	Audiences []string // at least one
	ClientID  string   // turns on the dashboard's sign-in
	Scope     string   // that the dashboard asks for; the default suits the issuer
	// These keep the provider's public keys, for an instance that starts while it is down.
	Documents documents.Client
	Copies    documents.Copies
}

// Issuer is an OpenID provider.
type Issuer struct {
	url    string
	tenant string // only Entra's has one
}

const (
	guid    = `[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}`
	entraV1 = "https://sts.windows.net/"
	entraV2 = "https://login.microsoftonline.com/"
)

// Entra is known by the shape of its issuer, since each of its clouds has another host.
var (
	entraIssuer = regexp.MustCompile(`(?i)^(?:https://sts\.windows\.net/(` + guid + `)|(https?://[^/]+/)(` + guid + `)/v2\.0)/?$`)
	entraAppID  = regexp.MustCompile(`(?i)^(?:api://)?(` + guid + `)$`)
)

// ParseIssuer reads an issuer's URL.
func ParseIssuer(text string) (Issuer, error) {
	if !isProtected(text) {
		return Issuer{}, errors.New("must be the provider's https:// URL, as its tokens give it in `iss`")
	}
	if parts := entraIssuer.FindStringSubmatch(text); parts != nil {
		tenant := strings.ToLower(parts[1] + parts[3])
		return Issuer{cmp.Or(parts[2], entraV2) + tenant + "/v2.0", tenant}, nil
	}
	if strings.HasPrefix(text, entraV1) || strings.HasPrefix(text, entraV2) {
		return Issuer{}, errors.New("must be " + entraV2 + "TENANT/v2.0, with the tenant's id: not its name, `common` or `organizations`")
	}
	return Issuer{url: text}, nil
}

// isProtected reports whether nobody on the network could answer for the URL.
func isProtected(text string) bool {
	u, err := url.Parse(text)
	if err != nil || u.Host == "" || u.User != nil {
		return false
	}
	address, _ := netip.ParseAddr(u.Hostname())
	return u.Scheme == "https" || u.Scheme == "http" && (address.IsLoopback() || u.Hostname() == "localhost")
}

// issued reports whether a token's claims name this issuer. Entra signs the tokens of all its
// tenants with the same keys, and an app's registration chooses between their two versions.
func (i Issuer) issued(issuer, tenant string) bool {
	if i.tenant == "" {
		return issuer == i.url
	}
	return tenant == i.tenant && (issuer == i.url || issuer == entraV1+tenant+"/")
}

// entraApp returns the client id in an audience, if the provider is Entra and it has one.
func (o *OpenID) entraApp(audience string) string {
	if parts := entraAppID.FindStringSubmatch(audience); parts != nil && o.Issuer.tenant != "" {
		return strings.ToLower(parts[1])
	}
	return ""
}

// takes reports whether a token's audience is Weir. Entra names an app by its client id in
// version 2, and in version 1 as the caller asked for it.
func (o *OpenID) takes(audience string) bool {
	app := o.entraApp(audience)
	return slices.ContainsFunc(o.Audiences, func(ours string) bool { return ours == audience || app != "" && o.entraApp(ours) == app })
}

// SignIn is what a page needs to get a token by the authorization code flow.
type SignIn struct {
	Enabled               bool   `json:"enabled"`
	Issuer                string `json:"issuer,omitempty"`
	ClientID              string `json:"client_id,omitempty"`
	Scope                 string `json:"scope,omitempty"`
	Audience              string `json:"audience,omitempty"`
	AuthorizationEndpoint string `json:"authorization_endpoint,omitempty"`
	TokenEndpoint         string `json:"token_endpoint,omitempty"`
	EndSessionEndpoint    string `json:"end_session_endpoint,omitempty"`
}

// SignIn fails while nothing is known of the provider.
func (g *Guard) SignIn() (SignIn, error) {
	if g.tokens == nil || g.tokens.ClientID == "" {
		return SignIn{}, nil
	}
	o := &g.tokens.OpenID
	known := g.tokens.provider.await(func(*published) bool { return true })
	if known == nil {
		return SignIn{}, errors.New("the OpenID provider has not answered")
	}
	scope := "openid profile email"
	if o.Issuer.tenant != "" { // an app that asks for a token for itself must use its bare id
		scope = "openid profile offline_access " + cmp.Or(o.entraApp(o.Audiences[0]), o.Audiences[0]) + "/.default"
	}
	return SignIn{
		true, o.Issuer.url, o.ClientID, cmp.Or(o.Scope, scope), o.Audiences[0],
		known.AuthorizationEndpoint, known.TokenEndpoint, known.EndSessionEndpoint,
	}, nil
}
