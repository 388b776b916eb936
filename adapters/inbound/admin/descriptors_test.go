package admin_test

import (
	"testing"

	"github.com/weir-limiter/weir/core/limiter"
	"github.com/weir-limiter/weir/core/rules"
)

func TestARuleWithADescriptor(t *testing.T) {
	withBilling(t, func(b *billing) {
		const (
			set        = "rules: [{name: page, descriptor: [path, user], match: {domain: edge}, key: [path], algorithm: fixed_window, rate: 5/h}]"
			attributes = `"attributes": {"domain": "edge", "path": "/A", "user": "ann"}`
			try        = `{"descriptors": [["path", "user"]], ` + attributes + `}`
			key        = `{"rule": "page", "attributes": {"path": "/A"}}`
		)
		b.upgrading = true
		b.call("PUT rules?restart=true", set, 409, "descriptor")
		b.upgrading = false
		b.call("PUT rules?restart=true", set, 200)
		d, _ := rules.DescriptorOf([]string{"path", "user"}, []rules.Attribute{{Name: "domain", Value: "edge"}, {Name: "path", Value: "/A"}})
		call := &limiter.Request{Costs: limiter.Costs{Cost: new(int64(2))}}
		call.AddDescriptor(d)
		b.check(call)

		b.call("POST try", try, 200, `"key":{"path":"/A"}`, `"remaining":3`)
		b.call("POST try", "{"+attributes+"}", 200, `"matched":[]`)
		b.call("POST try", `{"descriptors": ["path"]}`, 400, "lists of keys")
		b.call("POST try", `{"descriptors": [[]]}`, 400, "has 0 keys")
		b.call("POST key", key, 200, `"used":2`)
		b.call("POST key", `{"rule": "page", "attributes": {"path": "/a"}}`, 200, `"used":0`)
		b.call("POST override", `{"rule": "page", "match": {"path": "/A"}, "rate": "50/h", "for": "1h"}`, 200)
		b.call("POST try", try, 200, `"remaining":48`)
		b.call("POST key/reset", key, 200, `"remaining":50`)
	})
}
