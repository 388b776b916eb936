//go:build e2e

package gateways_test

import (
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/weir-limiter/weir/tests/rig"
)

// selfSigned makes a certificate with a host name, since nginx does not verify an address.
func selfSigned(t *testing.T) (cert, key string) {
	dir := t.TempDir()
	cert, key = filepath.Join(dir, "cert.pem"), filepath.Join(dir, "key.pem")
	output, err := exec.Command(rig.Tool(t, "openssl"), "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-days", "1",
		"-subj", "/CN=weir.internal", "-addext", "subjectAltName=DNS:weir.internal,IP:127.0.0.1", "-out", cert, "-keyout", key).CombinedOutput()
	if err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	return cert, key
}

// The edits are those in docs/guides/gateways.md.
func TestTLSToWeir(t *testing.T) {
	cert, key := selfSigned(t)
	stranger, _ := selfSigned(t)
	addr := rig.Addr(t)
	rig.Start(t, rig.Command{
		Path: rig.Build(t, "./functions/weir"),
		Args: []string{
			"serve", "--listen", addr, "--data-dir", t.TempDir(), "--rules", rig.RuleFile(t, shopRules), "--api-key", apiKey, "--tls-cert", cert, "--tls-key", key,
		},
		Ready: func() bool { return rig.Listening(addr) },
	})
	trusting := func(ca string) map[string][2]string {
		return map[string][2]string{
			"nginx": {"proxy_pass http://weir/v1/auth-request;", "proxy_pass https://weir/v1/auth-request; " +
				"proxy_ssl_verify on; proxy_ssl_trusted_certificate " + ca + "; proxy_ssl_name weir.internal; proxy_ssl_server_name on;"},
			"caddy":   {"transport http {", "transport http {\ntls_trust_pool file " + ca + "\ntls_server_name weir.internal"},
			"haproxy": {"server weir 127.0.0.1:8080", "server weir " + addr + " ssl verify required ca-file " + ca + " sni str(weir.internal)"},
			"traefik": {"address: http://127.0.0.1:8080/v1/auth", "address: https://" + addr + "/v1/auth\n        tls: { ca: " + ca + " }"},
		}
	}
	onEach(t, func(t *testing.T, g gateway) {
		s := g.start(t, addr, trusting(cert)[g.name])
		rig.Eventually(t, "Weir to be obeyed", func() bool { return s.get("/closed").status == 403 })
		s.expect("another path", s.get("/other"), 200)

		noAnswer := g.closedStatus
		if g.failsOpen {
			noAnswer = 200
		}
		s = g.start(t, addr, trusting(stranger)[g.name])
		s.expect("with a certificate that it does not trust", s.get("/closed"), noAnswer)
	})
}
