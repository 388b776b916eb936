//go:build e2e

package bicep

import (
	"bufio"
	"encoding/json"
	"fmt"
	"maps"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/weir-limiter/weir/tests/rig"
)

const (
	operatorAddress = "203.0.113.7"
	sampleKey       = "the-key-of-the-sample"
)

// A cloud is the stand-in's Azure as the scripts meet it: through testdata/az, and at the addresses of the app and the gateway.
type cloud struct {
	*azure
	t         *testing.T
	mu        sync.Mutex
	template  object
	url, port string
	weir      *rig.Service // a real Weir that answers for the app, if any

	insideNetwork, policyForbidsOpening, groupRightsOnly bool
	brokenCode, oldCLI, gatewayCutOff, flapping          bool

	failing string // a step of the next run. Every later one fails too, as when a laptop loses its network.
	late    bool   // that step takes effect before it fails
	down    bool

	steps    []string // those that were taken, each once
	commands []string
	gaps     []string // steps after which a Weir that was limiting no longer was
	uploads  int
	probes   int
}

func newCloud(t *testing.T) *cloud {
	c := &cloud{azure: newAzure(), t: t, template: build(t)}
	c.step = c.takeStep
	web := httptest.NewServer(c)
	t.Cleanup(web.Close)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	rig.Must(t, err)
	t.Cleanup(func() { listener.Close() })
	c.url, c.port = web.URL, strconv.Itoa(listener.Addr().(*net.TCPAddr).Port)
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go c.serveAz(conn)
		}
	}()
	return c
}

// released returns a cloud as the first release's template left it, with its code running.
func released(t *testing.T) *cloud {
	saved, err := os.ReadFile("testdata/released.json")
	rig.Must(t, err)
	c := cloudFrom(t, saved)
	maps.Copy(c.one(sites, ""), object{"code": oldCode, "resolved": true})
	return c
}

func cloudFrom(t *testing.T, saved []byte) *cloud {
	c := newCloud(t)
	rig.Must(t, json.Unmarshal(saved, &c.state))
	return c
}

func (c *cloud) takeStep(name string, effect func()) {
	if !slices.Contains(c.steps, name) {
		c.steps = append(c.steps, name)
	}
	if c.down || name == c.failing && !c.late {
		c.down = true
		refuse("%s failed", name)
	}
	limited := c.limits()
	effect()
	if limited && !c.limits() {
		c.gaps = append(c.gaps, name)
	}
	if name == c.failing {
		c.down = true
		refuse("%s failed", name)
	}
}

func (c *cloud) serveAz(conn net.Conn) {
	defer conn.Close()
	reader := bufio.NewReader(conn)
	read := func() string {
		word, _ := reader.ReadString(0)
		return strings.TrimSuffix(word, "\x00")
	}
	count, _ := strconv.Atoi(read())
	lines, refused := c.try(mapped(make([]string, count), func(string) string { return read() }))
	refused, hangs := strings.CutSuffix(refused, endless)
	reply := ""
	for _, line := range lines {
		reply += "out:" + line + "\r\n" // as on Windows
	}
	for line := range strings.Lines(refused) {
		reply += "err:" + strings.TrimSpace(line) + "\n"
	}
	if !hangs {
		reply += fmt.Sprintf("exit:%d\n", min(len(refused), 1))
	}
	fmt.Fprint(conn, reply)
	read() // until az has ended
}

func (c *cloud) try(args []string) (lines []string, refused string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	defer func() {
		if cause := recover(); cause != nil {
			if _, ok := cause.(refusal); !ok {
				c.t.Error(cause)
			}
			refused = fmt.Sprint(cause)
		}
	}()
	c.commands = append(c.commands, strings.Join(args, " "))
	return c.az(args), ""
}

func (c *cloud) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	c.mu.Lock()
	defer c.mu.Unlock()
	toGateway := r.URL.Path == "/gateway/sample/healthz"
	host, route, _ := strings.Cut(r.URL.Path[1:], "/")
	site := c.siteAt(host)
	switch {
	case toGateway && r.Header.Get("Ocp-Apim-Subscription-Key") != sampleKey:
		w.WriteHeader(http.StatusUnauthorized)
	case toGateway && (c.gatewayCutOff || !c.gatewayDecides()):
		http.Error(w, "The rate limiter is unavailable.", http.StatusServiceUnavailable)
	case toGateway:
	case !c.insideNetwork && !admits(site, operatorAddress):
		w.Header().Set("x-ms-forbidden-ip", operatorAddress)
		w.WriteHeader(http.StatusForbidden)
	case !runs(site):
		http.Error(w, "Function host is not running.", http.StatusServiceUnavailable)
	case c.weir != nil:
		reply := c.weir.Do(http.MethodGet, "/"+route, "")
		w.WriteHeader(reply.Status)
		fmt.Fprintf(w, "%s", reply.Body)
	default:
		c.probes++
		fmt.Fprintf(w, `{"ready":true,"degraded":%t}`, !c.usesStores(site) || c.flapping && c.probes%2 == 0)
	}
}

var variable = regexp.MustCompile(`^[A-Z_]+=`)

// run starts a script. A word in capitals is a variable, and any other a parameter.
func (c *cloud) run(script string, words ...string) (string, error) {
	standIn, err := filepath.Abs("testdata")
	rig.Must(c.t, err)
	cmd := exec.Command("../../../bicep/"+script, "testdata/az") // any file will do for the package
	cmd.Env = []string{"PATH=" + standIn + ":" + os.Getenv("PATH"), "CLOUD_PORT=" + c.port,
		"RESOURCE_GROUP=limits", "LOCATION=westeurope", "CONFIRM=limits", "PAUSE=0", "ATTEMPTS=3"}
	for _, word := range words {
		if variable.MatchString(word) {
			cmd.Env = append(cmd.Env, word)
		} else {
			cmd.Args = append(cmd.Args, word)
		}
	}
	c.mu.Lock() // only orders the test's changes before the servers' reads
	c.down = false
	c.mu.Unlock()
	output, err := cmd.CombinedOutput()
	c.mu.Lock()
	defer c.mu.Unlock()
	c.failing = ""
	return string(output), err
}

func (c *cloud) succeeds(script string, words ...string) string {
	c.t.Helper()
	output, err := c.run(script, words...)
	if err != nil {
		c.t.Fatalf("%s %v: %v: %s", script, words, err, output)
	}
	return output
}

// deploys also requires that calls are limited in the end.
func (c *cloud) deploys(words ...string) string {
	c.t.Helper()
	output := c.succeeds("deploy.sh", words...)
	if !c.limits() {
		c.t.Fatalf("calls are not limited after: %s", output)
	}
	return output
}

func (c *cloud) fails(script, complaint string, words ...string) string {
	c.t.Helper()
	output, err := c.run(script, words...)
	if err == nil || !strings.Contains(output, complaint) {
		c.t.Errorf("%s %v: want %q, got %v: %s", script, words, complaint, err, output)
	}
	return output
}

func (c *cloud) secret(name string) string {
	return text(c.one(secrets, "/"+name), "properties", "value")
}

const (
	theirs       = subscription + "/resourceGroups/theirs"
	theirRedis   = theirs + "/providers/" + ownRedis + "/cache"
	theirGateway = theirs + "/providers/" + gateways + "/gateway"
)

func (a *azure) add(id, kind string, p object) object {
	a.Resources[id] = object{"id": id, "name": filepath.Base(id), "type": kind, "properties": p}
	return p
}

func (a *azure) addTheirRedis() object {
	return a.add(theirRedis, ownRedis, object{"hostName": "cache.example", "publicNetworkAccess": "Enabled",
		"redisConfiguration": object{"maxmemory-policy": "noeviction", "aad-enabled": "true"}})
}

func (a *azure) addTheirGateway() object {
	p := a.add(theirGateway, gateways, object{"gatewayUrl": "https://gateway", "virtualNetworkType": "None"})
	a.Resources[theirGateway]["identity"], a.Resources[theirGateway]["sku"] = object{"principalId": "their-gateway"}, object{"name": "Premium"}
	return p
}
