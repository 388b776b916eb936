package accounts_test

import (
	"testing"

	"github.com/weir-limiter/weir/core/accounts"
	"github.com/weir-limiter/weir/core/rules"
)

func TestMaskingLeavesTheAccountAsItWas(t *testing.T) {
	account := rules.Account{Attributes: map[string]string{"token": "sk-live"}}
	masked := accounts.Masked(new(rules.Set), account)
	if masked.Attributes["token"] != rules.Fingerprint("sk-live") || account.Attributes["token"] != "sk-live" {
		t.Errorf("masking gave %v, and left %v", masked.Attributes, account.Attributes)
	}
}
