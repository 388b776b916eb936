package cosmos

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore/runtime"

	"github.com/weir-limiter/weir/core/store"
)

// What a request can come to. After none of these was anything written.
var (
	errAbsent  = errors.New("not found")
	errLost    = errors.New("another writer came first")
	errClash   = errors.New("a passing clash, safe to repeat")
	errLagging = errors.New("the replica is behind the session")
)

const statusRetryWith = 449

// Values of x-ms-substatus.
const (
	subRegionMoved    = "3"
	subSessionLagging = "1002"
	subNoContainer    = "1003"
	subRegionRemoved  = "1008"
	subStorageFull    = "1014"
)

// failure is a request that Cosmos DB did not answer, or could not serve.
type failure struct {
	text   string                                       // not the cause itself, which the SDK would recognise and retry on
	landed bool                                         // it was a write, and may have been applied
	ask    func(context.Context) (store.Inquiry, error) // if set, finds that out
}

func (f *failure) Error() string { return "Cosmos DB: " + f.text }

// meaning turns a reply into nil, or into the error that says what to do next.
func meaning(reply *http.Response) error {
	status, substatus := reply.StatusCode, reply.Header.Get("X-Ms-Substatus")
	write := reply.Request.Method != http.MethodGet
	switch {
	case status < http.StatusMultipleChoices || status == http.StatusNotModified:
		return nil
	case status == http.StatusConflict || status == http.StatusPreconditionFailed:
		return errLost
	case status == statusRetryWith:
		return errClash
	case status == http.StatusTooManyRequests:
		return errOutOfUnits
	case status == http.StatusNotFound && substatus == subSessionLagging:
		return errLagging
	case status == http.StatusNotFound && (substatus == subNoContainer || reply.Request.Method == http.MethodPost):
		return errNoContainer
	case status == http.StatusNotFound:
		return errAbsent
	case status == http.StatusUnauthorized:
		return store.Misconfigured("Cosmos DB rejects the credentials: give the account's current read-write key, or an identity of its tenant (%s)", describe(reply))
	case status == http.StatusForbidden && substatus != subRegionMoved && substatus != subRegionRemoved && substatus != subStorageFull:
		return store.Misconfigured("Cosmos DB denies access: let this address through the account's firewall, "+
			"and give an identity the role Cosmos DB Built-in Data Contributor (%s)", describe(reply))
	}
	return &failure{text: describe(reply), landed: write && (status == http.StatusRequestTimeout || status >= http.StatusInternalServerError)}
}

var (
	errOutOfUnits  = fmt.Errorf("%w: Cosmos DB is out of request units", store.ErrThrottled)
	errNoContainer = store.Misconfigured("the Cosmos DB database or container does not exist: create it with partition key /id and default TTL -1")
)

// describe gives the status and the start of the server's own explanation.
func describe(reply *http.Response) string {
	var body struct{ Message string }
	if payload, err := runtime.Payload(reply); err == nil {
		_ = json.Unmarshal(payload, &body) // the status is enough
	}
	line, _, _ := strings.Cut(body.Message, "\n")
	return fmt.Sprintf("%s %.200q", reply.Status, strings.TrimSpace(line))
}
