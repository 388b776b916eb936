package cosmos

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/azidentity"

	"github.com/weir-limiter/weir/adapters/store/internal/refresh"
	"github.com/weir-limiter/weir/core/store"
)

// tokens keeps an Entra token fresh in the background. The SDK would renew it inside
// some unlucky request, and hold the others there past their deadlines.
type tokens struct {
	refresh.Token
	source  azcore.TokenCredential
	scope   string
	current atomic.Value // a string
}

// GetToken gives the SDK the current token. With no expiry, the SDK asks each time.
func (t *tokens) GetToken(context.Context, policy.TokenRequestOptions) (azcore.AccessToken, error) {
	token, _ := t.current.Load().(string)
	return azcore.AccessToken{Token: token}, nil
}

func (t *tokens) fetch(ctx context.Context) (time.Time, error) {
	token, err := t.source.GetToken(ctx, policy.TokenRequestOptions{Scopes: []string{t.scope}})
	if rejected(err) {
		return time.Time{}, store.Misconfigured("Entra gives no token for Cosmos DB: check the identity and AZURE_CLIENT_ID (%w)", err)
	} else if err != nil {
		return time.Time{}, fmt.Errorf("getting an Entra token for Cosmos DB: %w", err)
	}
	t.current.Store(token.Token)
	return token.ExpiresOn, nil
}

// rejected tells an identity that Entra turns down from Entra being out of reach.
func rejected(err error) bool {
	failed, ok := errors.AsType[*azidentity.AuthenticationFailedError](err)
	return ok && failed.RawResponse != nil &&
		(failed.RawResponse.StatusCode == http.StatusBadRequest || failed.RawResponse.StatusCode == http.StatusUnauthorized)
}
