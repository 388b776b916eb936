// Package answer spells a decision for callers: its status, JSON and headers.
package answer

import (
	"cmp"
	"encoding/json"
	"strconv"
	"time"

	"github.com/weir-limiter/weir/adapters/wire"
	"github.com/weir-limiter/weir/core/limiter"
	"github.com/weir-limiter/weir/core/rules"
)

// NotReady is the message of an instance that can give no decision.
const NotReady = "This instance has not been able to read the saved rules yet."

// Overloaded is the refusal of a server that has no room for a call. No rule made it.
var Overloaded = limiter.Decision{Reason: limiter.Busy, Rule: &rules.Rule{}, RetryAfter: time.Second}

// Status is the HTTP status of a check's answer.
func Status(d *limiter.Decision) int {
	switch d.Reason {
	case "":
		return 200
	case limiter.Blocked:
		return 403
	case limiter.StoreUnavailable:
		return 503
	}
	return 429
}

// AppendJSON appends the answer to a check. Gateways may pass it on, so it tells nothing of hidden rules.
func AppendJSON(dst []byte, d *limiter.Decision) []byte { return appendJSON(dst, d, false) }

// AppendWholeJSON is AppendJSON for an operator, with hidden rules.
func AppendWholeJSON(dst []byte, d *limiter.Decision) []byte { return appendJSON(dst, d, true) }

func appendJSON(dst []byte, d *limiter.Decision, whole bool) []byte {
	if d.Allowed {
		dst = append(dst, `{"allowed":true,"code":200`...)
	} else {
		dst = appendRefusal(dst, d, whole)
	}
	if d.Degraded {
		dst = append(dst, `,"degraded":true`...)
	}
	dst = appendSpan(dst, `,"waited_ms":`, d.Waited.Round(time.Millisecond))
	dst = appendSpan(dst, `,"delay_ms":`, d.Delay)
	if d.Ticket != "" {
		dst = appendName(dst, `,"ticket":"`, d.Ticket)
	}
	dst = append(dst, `,"limits":[`...)
	for i := range d.Limits {
		if d.Limits[i].Rule.Hidden && !whole {
			continue
		}
		if dst[len(dst)-1] != '[' {
			dst = append(dst, ',')
		}
		dst = appendLimit(dst, &d.Limits[i])
	}
	return append(dst, "]}"...)
}

func appendRefusal(dst []byte, d *limiter.Decision, whole bool) []byte {
	name := d.Rule.PublicName()
	if whole {
		name = d.Rule.Name
	}
	dst = appendNumber(dst, `{"allowed":false,"code":`, int64(Status(d)))
	dst = append(appendMessage(append(dst, `,"message":"`...), d), '"')
	dst = appendName(dst, `,"reason":"`, string(d.Reason))
	dst = appendName(dst, `,"rule":"`, name)
	dst = appendSpan(dst, `,"retry_after_ms":`, d.RetryAfter)
	if d.Rule.Algorithm == rules.Concurrency {
		dst = append(dst, `,"for_slot":true`...)
	}
	if own := ownResponse(d); own != nil {
		dst = appendNumber(dst, `,"response":{"status":`, int64(cmp.Or(own.Status, Status(d))))
		dst = appendUserMessage(append(dst, `,"message":`...), d)
		if own.Body != "" {
			dst = appendText(appendText(dst, `,"body":`, own.Body), `,"content_type":`, own.ContentType)
		}
		dst = append(dst, '}')
	}
	return dst
}

func appendLimit(dst []byte, l *limiter.Limit) []byte {
	dst = appendName(dst, `{"rule":"`, l.Rule.Name)
	dst = appendNumber(dst, `,"limit":`, l.Size)
	dst = appendNumber(dst, `,"remaining":`, l.Remaining)
	dst = appendNumber(dst, `,"reset_ms":`, roundUp(l.Reset, time.Millisecond))
	dst = appendNumber(dst, `,"used":`, l.Used)
	if l.Credit != 0 {
		dst = appendNumber(dst, `,"credit":`, l.Credit)
	}
	if l.Rule.Mode == rules.Meter {
		dst = append(dst, `,"metered":true`...)
	}
	dst = appendSpan(dst, `,"banned_ms":`, l.Banned)
	if l.Shadow {
		dst = append(dst, `,"shadow":true`...)
		if l.Exceeded {
			dst = append(dst, `,"would_refuse":true`...)
		}
	}
	return append(dst, '}')
}

// ForEndUser returns a refusal as the end user should get it, with the body appended to dst.
func ForEndUser(dst []byte, d *limiter.Decision) (status int, contentType string, body []byte) {
	status = Status(d)
	if own := ownResponse(d); own != nil {
		if status = cmp.Or(own.Status, status); own.Body != "" {
			return status, own.ContentType, append(dst, own.Body...)
		}
	}
	var message [96]byte
	return status, "application/json", wire.AppendRefusal(dst, status, appendUserMessage(message[:0], d), string(d.Reason))
}

// ownResponse is the refusing rule's response. It speaks of the limit, so it does not
// apply to trouble with the store.
func ownResponse(d *limiter.Decision) *rules.Response {
	if d.Reason.IsStoreTrouble() {
		return nil
	}
	return d.Rule.Response
}

func appendUserMessage(dst []byte, d *limiter.Decision) []byte {
	if own := ownResponse(d); own != nil && own.Message != "" {
		return appendText(dst, "", own.Message)
	}
	return append(appendMessage(append(dst, '"'), d), '"')
}

func appendMessage(dst []byte, d *limiter.Decision) []byte {
	switch d.Reason {
	case limiter.Blocked:
		return append(dst, "This request is blocked."...)
	case limiter.CostExceedsLimit:
		return append(dst, "This request costs more than the limit allows."...)
	case limiter.NoCredit:
		return append(dst, "There is not enough credit for this request."...)
	case limiter.StoreUnavailable:
		dst = append(dst, "The service is unavailable."...)
	default:
		if d.RetryAfter == 0 && !d.Rule.Renews() {
			return append(dst, "The quota is used up."...)
		}
		dst = append(dst, "Too many requests."...)
	}
	return append(appendWait(append(dst, " Try again in "...), d.RetryAfter), '.')
}

// appendWait spells a time for a person. It rounds up, so that it stays true.
func appendWait(dst []byte, wait time.Duration) []byte {
	unit, name := time.Second, " second"
	switch {
	case wait > 48*time.Hour:
		unit, name = 24*time.Hour, " day"
	case wait > 2*time.Hour:
		unit, name = time.Hour, " hour"
	case wait > 2*time.Minute:
		unit, name = time.Minute, " minute"
	}
	count := roundUp(wait, unit)
	if dst = append(strconv.AppendInt(dst, count, 10), name...); count != 1 {
		dst = append(dst, 's')
	}
	return dst
}

func appendNumber(dst []byte, prefix string, n int64) []byte {
	return strconv.AppendInt(append(dst, prefix...), n, 10)
}

// appendSpan appends milliseconds, unless there are none.
func appendSpan(dst []byte, prefix string, span time.Duration) []byte {
	if span <= 0 {
		return dst
	}
	return appendNumber(dst, prefix, roundUp(span, time.Millisecond))
}

// appendName appends and closes a string that needs no escaping, as rule names do not.
func appendName(dst []byte, prefix, name string) []byte {
	return append(append(append(dst, prefix...), name...), '"')
}

func appendText(dst []byte, prefix, text string) []byte {
	quoted, _ := json.Marshal(text) // a string always encodes
	return append(append(dst, prefix...), quoted...)
}

func roundUp(span, unit time.Duration) int64 { return int64((span + unit - 1) / unit) }
