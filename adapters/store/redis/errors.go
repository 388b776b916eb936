package redis

import (
	"crypto/tls"
	"errors"
	"regexp"
	"strings"

	goredis "github.com/redis/go-redis/v9"

	"github.com/weir-limiter/weir/core/store"
)

// isRefusal reports whether the server itself answered with the error.
func isRefusal(err error) bool {
	_, refusal := errors.AsType[goredis.Error](err)
	return refusal
}

// says reports whether the server's error holds the text. Redis 6 puts
// that of a command in a script behind words of its own.
func says(err error, text string) bool { return isRefusal(err) && strings.Contains(err.Error(), text) }

func isSharding(err error) bool {
	return goredis.HasErrorPrefix(err, "CROSSSLOT") || goredis.HasErrorPrefix(err, "MOVED") || goredis.IsClusterDownError(err)
}

// notLocal is in the error of a script that reaches for a key on another node.
const notLocal = "non local key"

func isReadOnly(err error) bool { return says(err, "READONLY") }

func isOutOfMemory(err error) bool { return says(err, "OOM command") }

func isUnknownCommand(err error) bool {
	return says(err, "unknown command") || says(err, "unsupported command")
}

// isScriptFault reports whether a script began and broke off, for a cause that will not pass.
func isScriptFault(err error) bool {
	return says(err, "user_script") && !passingFault.MatchString(err.Error())
}

// lostByProxy matches a proxy's word that it got no reply from the server behind it.
var lostByProxy = regexp.MustCompile(`(?i)upstream failure|upstream protocol|time.?out|timed out|connection|broken pipe`)

// mayHaveRun is false only where the server refused the call or was never reached.
func mayHaveRun(err error) bool {
	if _, never := errors.AsType[unsent](err); never {
		return false
	}
	return !isRefusal(err) || lostByProxy.MatchString(err.Error())
}

// explain names the mend for a failure to connect that will not pass by itself.
func explain(err error) error {
	var cause string
	switch _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); {
	case err == nil || errors.Is(err, store.ErrMisconfigured):
		return err
	case goredis.IsAuthError(err), says(err, "invalid password"):
		cause = "Redis refused the password or identity (a Sentinel's own is sentinel_password in the URL)"
	case goredis.IsPermissionError(err):
		cause = "the Redis user lacks a permission that docs/reference/redis.md lists"
	case goredis.HasErrorPrefix(err, "DB index"), goredis.HasErrorPrefix(err, "SELECT is not allowed"):
		cause = "Redis has no database with the number in the URL"
	case strings.Contains(err.Error(), "DENIED Redis is running in protected mode"):
		cause = "Redis is in protected mode"
	case isUnknownCommand(err):
		cause = "this server lacks a command that docs/reference/redis.md lists"
	case untrusted:
		cause = "the Redis certificate is not trusted (SSL_CERT_FILE names a private authority)"
	default:
		return err
	}
	return store.Misconfigured("%s: %w", cause, err)
}
