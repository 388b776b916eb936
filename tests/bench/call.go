package main

import (
	"cmp"
	"context"
	"encoding/hex"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"
)

// keyMark stands in a call wherever a key's number goes. Both have eight
// characters, so no length in the request depends on the key.
const keyMark = "########"

// tenantMark stands for the last three digits of the key before it.
const tenantMark = "@@@"

const user, tenant = "u" + keyMark, "t" + tenantMark

// call is a request to a service, with the answers that it may get.
type call struct {
	method, url, body string
	headers           []string // as "Name: value"
	grpc              bool
	grpcSkip          int  // the bytes of a gRPC reply before its verdict
	settle            bool // the ticket that comes back is reported

	admitted, refused answer
}

// answer describes a right reply, by its status and by pieces of its headers and body.
// A gRPC body is read as hex after a "^".
type answer struct {
	status     int
	has, lacks []string
}

func (a answer) check(status int, text string) error {
	if status != a.status {
		return fmt.Errorf("wrong answer: wanted status %d, got %d %.600q", a.status, status, text)
	}
	for _, piece := range a.has {
		if !strings.Contains(text, piece) {
			return fmt.Errorf("wrong answer: no %q in %.600q", piece, text)
		}
	}
	for _, piece := range a.lacks {
		if strings.Contains(text, piece) {
			return fmt.Errorf("wrong answer: %q in %.600q", piece, text)
		}
	}
	return nil
}

func post(url, body string) call {
	return call{method: http.MethodPost, url: url, body: body, headers: []string{"Content-Type: application/json"}}
}

// decisions is how many a request asks for.
func (c call) decisions() int { return max(1, strings.Count(c.body, keyMark)) }

var (
	httpClient = &http.Client{Timeout: time.Minute, Transport: &http.Transport{MaxIdleConnsPerHost: 64}}
	grpcClient = &http.Client{Timeout: time.Minute, Transport: &http.Transport{Protocols: plainHTTP2()}}
)

func plainHTTP2() *http.Protocols {
	var protocols http.Protocols
	protocols.SetUnencryptedHTTP2(true)
	return &protocols
}

// expect makes the call for the keys from key on, and checks the reply.
func (c call) expect(ctx context.Context, key int, want answer) error {
	request, err := http.NewRequestWithContext(ctx, cmp.Or(c.method, http.MethodGet), withKeys(c.url, key), strings.NewReader(withKeys(c.body, key)))
	if err != nil {
		return err
	}
	for _, header := range c.headers {
		name, value, _ := strings.Cut(withKeys(header, key), ": ")
		request.Header.Set(name, value)
	}
	client := httpClient
	if c.grpc {
		client = grpcClient
	}
	response, err := client.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil {
		return err
	}
	if c.grpc {
		body = hex.AppendEncode([]byte("^"), body[min(c.grpcSkip, len(body)):])
	}
	var text strings.Builder
	_ = response.Header.Write(&text) // a Builder takes everything
	text.Write(body)
	return want.check(response.StatusCode, text.String())
}

// withKeys numbers the marks in text, from key on.
func withKeys(text string, key int) string {
	var out strings.Builder
	for ; ; key++ {
		before, after, found := strings.Cut(text, keyMark)
		out.WriteString(before)
		if !found {
			return out.String()
		}
		fmt.Fprintf(&out, "%08d", key)
		text = strings.Replace(after, tenantMark, fmt.Sprintf("%03d", key%1000), 1)
	}
}
