package main

import (
	"bytes"
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/url"
	"os"
	"os/user"
	"strings"
	"time"

	"github.com/weir-limiter/weir/adapters/inbound/admin"
)

// adminClient calls a running service's admin API.
type adminClient struct {
	URL      string `env:"WEIR_URL" default:"http://127.0.0.1:8080" help:"The address of any instance."`
	AdminKey string `env:"WEIR_ADMIN_KEY" aliases:"key" placeholder:"KEY" help:"The service's admin key, or a named key."`
	Token    string `env:"WEIR_TOKEN" placeholder:"TOKEN" help:"An access token from the service's OpenID provider, in place of a key."`
	CAFile   string `name:"ca-file" env:"WEIR_CA_FILE" placeholder:"FILE" help:"The authority that signed the service's certificate, in PEM, if the system does not know it."`
	Author   string `env:"WEIR_AUTHOR" placeholder:"NAME" help:"A name to show beside the key's or token's, as your own claim. The default is user@host."`
}

type adminCall struct {
	method, path, ifMatch string
	query                 url.Values
	body                  []byte
	onlyAdd               bool
}

// refusal is the service's own word on why it did not carry out a call.
type refusal admin.Failure

func (r refusal) Error() string {
	switch {
	case len(r.Faults) > 0:
		return "The service refused the rules:\n" + r.Faults.Error()
	case r.Code == http.StatusUnauthorized || r.Code == http.StatusForbidden:
		reason, _, _ := strings.Cut(r.Message, " Send ")
		return reason + "\nGive a key in WEIR_ADMIN_KEY or --admin-key, or a token in WEIR_TOKEN or --token."
	case r.Code == http.StatusNotFound && strings.HasPrefix(r.Message, "No such route"):
		return "Weir answers there, but not with its admin API. If it runs with --admin-listen, give that address in --url (WEIR_URL), with no path."
	}
	return r.Message
}

func (c *adminClient) httpClient() (*http.Client, error) {
	transport := http.DefaultTransport.(*http.Transport).Clone()
	if c.CAFile != "" {
		transport.TLSClientConfig = &tls.Config{RootCAs: x509.NewCertPool()}
		if pem, err := os.ReadFile(c.CAFile); err != nil {
			return nil, fmt.Errorf("--ca-file (WEIR_CA_FILE): %w", redact(err))
		} else if !transport.TLSClientConfig.RootCAs.AppendCertsFromPEM(pem) {
			return nil, fmt.Errorf("--ca-file (WEIR_CA_FILE): %s holds no certificate in PEM", c.CAFile)
		}
	}
	// A redirect would carry the key to wherever it points.
	stay := func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	return &http.Client{Transport: transport, Timeout: 30 * time.Second, CheckRedirect: stay}, nil
}

func (c *adminClient) ask(call adminCall, answer any) (tag string, err error) {
	body, tag, err := c.send(call)
	if err == nil && json.Unmarshal(body, answer) != nil {
		err = errors.New("the answer is not Weir's: check --url (WEIR_URL)")
	}
	return tag, err
}

func (c *adminClient) send(call adminCall) (body []byte, tag string, err error) {
	request, err := c.request(call)
	if err != nil {
		return nil, "", err
	}
	client, err := c.httpClient()
	if err != nil {
		return nil, "", err
	}
	defer client.CloseIdleConnections()
	response, err := client.Do(request)
	if err != nil {
		return nil, "", unanswered(request.URL, err)
	}
	defer response.Body.Close()
	if body, err = io.ReadAll(response.Body); err != nil {
		return nil, "", fmt.Errorf("the answer from %s broke off: %w", request.URL.Host, err)
	}
	var refused refusal
	switch tag = strings.Trim(response.Header.Get("ETag"), `W/"`); {
	case response.StatusCode == http.StatusOK && !strings.Contains(response.Header.Get("Content-Type"), "html"):
		return body, tag, nil
	case json.Unmarshal(body, &refused) == nil && refused.Code == response.StatusCode:
		return nil, "", refused
	}
	return nil, "", fmt.Errorf("%s answered %s, but not as Weir does: check --url (WEIR_URL)", request.URL.Host, response.Status)
}

// unanswered says what to change, since the likeliest cause differs with the way in which a call failed.
func unanswered(address *url.URL, err error) error {
	_, unknown := errors.AsType[x509.UnknownAuthorityError](err)
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	failed, _ := errors.AsType[*net.OpError](err)
	hint := "If Weir serves TLS there, --url (WEIR_URL) must start with https://. It must not be the gRPC address"
	switch {
	case unknown:
		return fmt.Errorf("the certificate of %s is from an unknown authority: name that with --ca-file (WEIR_CA_FILE)", address.Host)
	case untrusted:
		return fmt.Errorf("the certificate of %s is not accepted: %w", address.Host, errors.Unwrap(err))
	case failed != nil && failed.Op == "dial":
		hint = "Is Weir running there? --url (WEIR_URL) names another address"
	case address.Scheme == "https":
		hint = "If Weir runs without --tls-cert, --url (WEIR_URL) must start with http://. It must not be the gRPC address"
	}
	return fmt.Errorf("no answer from %s: %w\n%s", address.Host, errors.Unwrap(err), hint)
}

func (c *adminClient) request(call adminCall) (*http.Request, error) {
	address, err := url.Parse(c.URL)
	if err != nil || address.Host == "" || address.Scheme != "http" && address.Scheme != "https" {
		return nil, errors.New("--url (WEIR_URL) must be an address such as https://weir.example.com or http://127.0.0.1:8080")
	}
	address = address.JoinPath("v1/admin", call.path)
	query := address.Query() // it may hold Azure's function key
	maps.Copy(query, call.query)
	query.Set("author", cmp.Or(c.Author, whoAmI()))
	address.RawQuery = query.Encode()
	request, err := http.NewRequest(call.method, address.String(), bytes.NewReader(call.body))
	if err != nil {
		return nil, err
	}
	key := strings.TrimSpace(c.AdminKey)
	if end := strings.IndexAny(key, ",\r\n"); end >= 0 { // the server's own variable lists several during a rotation
		key = key[:end]
	}
	if token := strings.TrimSpace(c.Token); token != "" {
		request.Header.Set("Authorization", "Bearer "+token)
	} else {
		request.Header.Set("X-Weir-Key", strings.TrimSpace(key))
	}
	if call.ifMatch != "" {
		request.Header.Set("If-Match", `"`+call.ifMatch+`"`)
	}
	if call.onlyAdd {
		request.Header.Set("If-None-Match", "*")
	}
	return request, nil
}

func whoAmI() string {
	host, _ := os.Hostname()
	if me, err := user.Current(); err == nil {
		return me.Username + "@" + host
	}
	return host
}

func statusOf(err error) int {
	refused, _ := errors.AsType[refusal](err)
	return refused.Code
}
