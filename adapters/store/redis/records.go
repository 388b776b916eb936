package redis

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/base64"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"regexp"
	"time"

	"github.com/weir-limiter/weir/core/store"
)

// A collection is one sorted set for each hash tag. All scores are 0, so a set is in the order of
// its members: the id after its length, the version, and the body. A record is thus found by its
// prefix, and a listing goes on from one, which HSCAN could not do without repeating records.
const (
	versionSize = 10 // of letters and digits, so that 255 comes after every version

	// These keep a script to about a millisecond, which is what a check may wait behind it.
	scriptRecords = 128
	scriptBytes   = 256 << 10
	scriptListed  = 1024
	roundRecords  = 4096 // the most that one call has in flight
)

// The set is the last of KEYS, since a proxy needs the routing key first.
var (
	// ARGV has the prefixes. It returns the members, and '' for those that do not exist.
	readRecords = newScript(`
		local found = {}
		for i, prefix in ipairs(ARGV) do
			found[i] = redis.call('ZRANGEBYLEX', KEYS[#KEYS], '[' .. prefix, '(' .. prefix .. '\255')[1] or ''
		end
		return found`)

	// ARGV has the least life in milliseconds, 1 if new records need room, the new version, and
	// then each write's prefix, expected version and body. It returns 0, 1 for a conflict or 2 for no room.
	writeRecords = newScript(`
		local key, results = KEYS[#KEYS], {}
		local tried = ARGV[2] == '1' and redis.pcall('ZADD', key, 'XX', '0', '')
		local full = type(tried) == 'table' and tried.err:find('OOM command')
		if type(tried) == 'table' and not full then return tried end
		-- A full server lets a script go on once it has written. And a command that is denied fails before any change.
		redis.call('ZREM', key, '')
		local life = redis.call('PTTL', key)
		for i = 4, #ARGV, 3 do
			local prefix, body, result = ARGV[i], ARGV[i + 2], 0
			local old = redis.call('ZRANGEBYLEX', key, '[' .. prefix, '(' .. prefix .. '\255')[1]
			if (old and old:sub(#prefix + 1, #prefix + #ARGV[3]) or '') ~= ARGV[i + 1] then
				result = 1
			elseif full and not old and body ~= '' then
				result = 2
			else
				if body ~= '' then redis.call('ZADD', key, '0', prefix .. ARGV[3] .. body) end
				if old then redis.call('ZREM', key, old) end
			end
			results[#results + 1] = result
		end
		if ARGV[1] ~= '0' then redis.call('PEXPIRE', key, life > tonumber(ARGV[1]) and string.format('%d', life) or ARGV[1]) end
		return results`)

	// ARGV has where to start, and the most members and bytes. It returns them, and then 1 if the set may have more.
	listRecords = newScript(`
		local found, from, left, bytes = {}, ARGV[1], tonumber(ARGV[2]), tonumber(ARGV[3])
		repeat
			local asked = math.min(left, 64)
			local members = redis.call('ZRANGEBYLEX', KEYS[#KEYS], from, '+', 'LIMIT', '0', asked)
			for _, member in ipairs(members) do found[#found + 1], bytes = member, bytes - #member end
			if #members < asked then return found end
			from, left = '(' .. members[asked], left - asked
		until left == 0 or bytes <= 0
		found[#found + 1] = 1
		return found`)
)

// sets names the sorted sets of one collection, on the servers as they now are.
type sets struct {
	*servers
	layout *layout
	name   string
	bulk   bool
}

func (s *Store) setsOf(ctx context.Context, in store.Collection) (sets, error) {
	l, err := s.connect(ctx, false)
	hash := store.KeyOfName(s.namespace, in.Name)
	return sets{&s.servers, l, fmt.Sprintf("c1%x", hash[:]), in.Bulk}, err
}

// setScript is a request on one set, and the places in the caller's list that it serves.
type setScript struct {
	request
	tag    byte
	places []int
	bytes  int
}

func (c sets) script(lua *script, tag byte, args ...any) *setScript {
	keys := []any{nil, nil, 1, probeKey(tag) + c.name}
	if c.layout.kind == proxied {
		keys = []any{nil, nil, 2, routingKey(tag), keys[3]}
	}
	return &setScript{request: request{script: lua, args: append(keys, args...)}, tag: tag}
}

// run sends the scripts to their nodes side by side. Unless it fails, each then has its own result.
func (c sets) run(ctx context.Context, scripts []*setScript) error {
	byNode := map[*node][]*request{}
	for _, s := range scripts {
		n := c.layout.byTag[s.tag]
		byNode[n] = append(byNode[n], &s.request)
	}
	var sent []<-chan struct{}
	for n, requests := range byNode {
		sent = append(sent, c.submit(ctx, n, c.bulk, requests))
	}
	for _, done := range sent {
		select {
		case <-done:
		case <-ctx.Done():
			return fmt.Errorf("waiting for Redis: %w", ctx.Err())
		}
	}
	for _, s := range scripts {
		if s.err == nil && s.places != nil && len(s.reply) != len(s.places) {
			s.err = fmt.Errorf("redis: the script returned %d values for %d records", len(s.reply), len(s.places))
		} else if isRefusal(s.err) && denied.MatchString(s.err.Error()) {
			s.err = store.Misconfigured("accounts and usage need the Redis permissions +zadd +zrem +zrangebylex +pttl: %w", s.err)
		}
	}
	return nil
}

var denied = regexp.MustCompile(`(?i)NOPERM|ACL failure|can't run this command|no permissions|unknown redis command`)

// scriptsFor gathers records by their sets.
type scriptsFor struct {
	start func(tag byte) *setScript
	open  [len(tags)]*setScript
	all   []*setScript
}

func (f *scriptsFor) add(place int, id string, bytes int, args ...any) {
	tag := byte(crc32.ChecksumIEEE([]byte(id)) % uint32(len(tags)))
	s := f.open[tag]
	if s == nil || len(s.places) == scriptRecords || s.bytes >= scriptBytes {
		s = f.start(tag)
		f.open[tag], f.all = s, append(f.all, s)
	}
	s.args, s.places, s.bytes = append(append(s.args, prefixOf(id)), args...), append(s.places, place), s.bytes+bytes
}

func prefixOf(id string) string { return string(binary.AppendUvarint(nil, uint64(len(id)))) + id }

func parseMember(reply any) (store.Record, error) {
	member, _ := reply.(string)
	size, at := binary.Uvarint([]byte(member[:min(len(member), binary.MaxVarintLen32)]))
	end := at + int(size)
	if at <= 0 || end+versionSize > len(member) {
		return store.Record{}, errors.New("redis: a set of records has a member that Weir did not write")
	}
	return store.Record{ID: member[at:end], Document: store.Document{Version: member[end:][:versionSize], Body: []byte(member[end+versionSize:])}}, nil
}

// ReadRecords implements store.Records.
func (s *Store) ReadRecords(ctx context.Context, in store.Collection, ids []string) ([]store.Record, error) {
	found := make([]store.Record, len(ids))
	for first := 0; first < len(ids); first += roundRecords {
		c, err := s.setsOf(ctx, in)
		if err != nil {
			return nil, err
		}
		scripts := scriptsFor{start: func(tag byte) *setScript { return c.script(readRecords, tag) }}
		for i := first; i < min(first+roundRecords, len(ids)); i++ {
			scripts.add(i, ids[i], 0)
		}
		if err := c.run(ctx, scripts.all); err != nil {
			return nil, err
		}
		for _, script := range scripts.all {
			for n, i := range script.places {
				if err = script.err; err == nil && script.reply[n] != "" {
					found[i], err = parseMember(script.reply[n])
				}
				if found[i].ID = ids[i]; err != nil {
					return nil, err
				}
			}
		}
	}
	return found, nil
}

// WriteRecords implements store.Records.
func (s *Store) WriteRecords(ctx context.Context, in store.Collection, writes []store.Write) {
	for first := 0; first < len(writes); first += roundRecords {
		c, err := s.setsOf(ctx, in)
		if err = cmp.Or(err, ctx.Err()); err != nil {
			store.FailWrites(writes[first:], err)
			return
		}
		c.write(ctx, in, writes[first:min(first+roundRecords, len(writes))])
	}
}

func (c sets) write(ctx context.Context, in store.Collection, writes []store.Write) {
	version := rand.Text()[:versionSize]
	scripts := scriptsFor{start: func(tag byte) *setScript {
		return c.script(writeRecords, tag, lifeOf(in, tag).Milliseconds(), in.FromChecks, version)
	}}
	for i, w := range writes {
		scripts.add(i, w.ID, len(w.Body), w.Version, string(w.Body))
	}
	if err := c.run(ctx, scripts.all); err != nil {
		store.FailWrites(writes, &store.Unsure{Err: err})
		return
	}
	for _, script := range scripts.all {
		for n, i := range script.places {
			switch w := &writes[i]; {
			case script.err != nil && mayHaveRun(script.err):
				w.Err = &store.Unsure{Err: script.err}
			case script.err != nil:
				w.Err = script.err
			case script.reply[n] == int64(1):
				w.Err = store.ErrConflict
			case script.reply[n] == int64(2):
				w.Err = store.ErrFull
			case len(w.Body) == 0:
				w.Version, w.Err = "", nil
			default:
				w.Version, w.Err = version, nil
			}
		}
	}
}

// lifeOf lets a collection's sets expire a minute apart, since Redis serves nobody while it frees one.
func lifeOf(in store.Collection, tag byte) time.Duration {
	if in.Until == 0 {
		return 0
	}
	const century = 100 * 365 * 24 * time.Hour
	left := min(max(in.Until-store.Now(), 0), century.Microseconds())
	return time.Duration(left)*time.Microsecond + time.Duration(tag+1)*time.Minute
}

// ListRecords implements store.Records. A cursor is a tag, and the prefix of the last record from its set.
// While sets leave room in the page, it asks for twice as many at a time, so a small collection takes few round trips.
func (s *Store) ListRecords(ctx context.Context, in store.Collection, cursor string, limit int) (page []store.Record, next string, err error) {
	tag, from := byte(0), "-"
	if cursor != "" {
		at, err := base64.RawURLEncoding.DecodeString(cursor)
		if err != nil || len(at) < 2 || int(at[0]) >= len(tags) {
			return nil, "", store.ErrBadCursor
		}
		tag, from = at[0], "("+string(at[1:])+"\xff"
	}
	in.Bulk = true
	c, err := s.setsOf(ctx, in)
	if err != nil {
		return nil, "", err
	}
	for width := 1; int(tag) < len(tags); width *= 2 {
		var scripts []*setScript
		for ; len(scripts) < width && int(tag) < len(tags); tag, from = tag+1, "-" {
			scripts = append(scripts, c.script(listRecords, tag, from, min(limit-len(page), scriptListed), scriptBytes))
		}
		if err := c.run(ctx, scripts); err != nil {
			return nil, "", err
		}
		for _, script := range scripts {
			if script.err != nil {
				return nil, "", script.err
			}
			for _, member := range script.reply {
				if member != int64(1) {
					r, err := parseMember(member)
					if page = append(page, r); err != nil {
						return nil, "", err
					}
				}
				if member == int64(1) || len(page) == limit {
					return page, base64.RawURLEncoding.EncodeToString(append([]byte{script.tag}, prefixOf(page[len(page)-1].ID)...)), nil
				}
			}
		}
	}
	return page, "", nil
}
