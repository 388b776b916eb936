// Command pipelined is the fastest limiter that a team would write for itself: fasthttp, and one
// automatically pipelined Redis command for each limit. It has no rules, headers or metrics,
// and a request that one limit refuses still spends the others.
package main

import (
	"context"
	"flag"
	"log"
	"strconv"

	"github.com/redis/rueidis"
	"github.com/valyala/fasthttp"
	"github.com/valyala/fastjson"
)

const daySeconds = 86_400

// gcra keeps the time at which a bucket will be full. ARGV is the microseconds that one token
// takes to refill, and that all take. It returns the tokens that are left, or -1.
const gcra = `
local time = redis.call('TIME')
local now, each, all = time[1] * 1e6 + time[2], tonumber(ARGV[1]), tonumber(ARGV[2])
local ahead = math.max((tonumber(redis.call('GET', KEYS[1])) or now) - now, 0) + each
if ahead > all then return -1 end
redis.call('SET', KEYS[1], string.format('%d', now + ahead), 'PX', string.format('%d', ahead / 1000 + 1000))
return (all - ahead) / each`

// limit is a daily one, with its numbers ready to send.
type limit struct{ attribute, size, each, all string }

func daily(attribute string, size int) limit {
	each := daySeconds * 1_000_000 / size
	return limit{attribute, strconv.Itoa(size), strconv.Itoa(each), strconv.Itoa(each * size)}
}

type limiter struct {
	redis   rueidis.Client
	limits  []limit
	script  string // gcra's hash, or empty for windows
	parsers fastjson.ParserPool
}

func main() {
	listen := flag.String("listen", "127.0.0.1:8080", "address to serve on")
	store := flag.String("redis", "127.0.0.1:6379", "address of Redis, or of a cluster's node")
	perDay := flag.Int("per-day", 1000, "each user's limit")
	shared := flag.Int("shared-per-day", 0, "if set, the limit of each tenant, and of all requests")
	windows := flag.Bool("windows", false, "count fixed windows with INCREX, which needs Redis 8.8")
	flag.Parse()
	client, err := rueidis.NewClient(rueidis.ClientOption{InitAddress: []string{*store}, AlwaysPipelining: true, PipelineMultiplex: -1, DisableCache: true})
	if err != nil {
		log.Fatal(err)
	}
	l := &limiter{redis: client, limits: []limit{daily("user", *perDay)}}
	if *shared > 0 {
		l.limits = append(l.limits, daily("tenant", *shared), daily("all", *shared))
	}
	for _, node := range client.Nodes() {
		if *windows {
			break
		}
		if l.script, err = node.Do(context.Background(), node.B().ScriptLoad().Script(gcra).Build()).ToString(); err != nil {
			log.Fatal(err)
		}
	}
	log.Fatal(fasthttp.ListenAndServe(*listen, l.check))
}

func (l *limiter) check(ctx *fasthttp.RequestCtx) {
	parser := l.parsers.Get()
	defer l.parsers.Put(parser)
	question, err := parser.ParseBytes(ctx.PostBody())
	if err != nil {
		ctx.Error(err.Error(), fasthttp.StatusBadRequest)
		return
	}
	commands := make([]rueidis.Completed, len(l.limits))
	for i := range l.limits {
		limit := &l.limits[i]
		commands[i] = l.command(limit, limit.attribute+":"+string(question.GetStringBytes("attributes", limit.attribute)))
	}
	allowed := true
	for _, reply := range l.redis.DoMulti(context.Background(), commands...) {
		fits, err := l.fits(reply)
		if err != nil {
			ctx.Error(err.Error(), fasthttp.StatusServiceUnavailable)
			return
		}
		allowed = allowed && fits
	}
	ctx.SetContentType("application/json")
	if ctx.SetBodyString(`{"allowed":true}`); !allowed {
		ctx.SetStatusCode(fasthttp.StatusTooManyRequests)
		ctx.SetBodyString(`{"allowed":false}`)
	}
}

func (l *limiter) command(limit *limit, key string) rueidis.Completed {
	if l.script != "" {
		return l.redis.B().Evalsha().Sha1(l.script).Numkeys(1).Key(key).Arg(limit.each, limit.all).Build()
	}
	return l.redis.B().Arbitrary("INCREX").Keys(key).Args("BYINT", "1", "UBOUND", limit.size, "EX", "86400", "ENX").Build()
}

func (l *limiter) fits(reply rueidis.RedisResult) (bool, error) {
	if l.script != "" {
		left, err := reply.AsInt64()
		return left >= 0, err
	}
	counts, err := reply.AsIntSlice() // the new count, and what was added
	return len(counts) == 2 && counts[1] > 0, err
}
