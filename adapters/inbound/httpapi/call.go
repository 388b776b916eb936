package httpapi

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/valyala/fasthttp"
	"github.com/valyala/fastjson"

	"github.com/weir-limiter/weir/core/limiter"
	"github.com/weir-limiter/weir/core/meter"
	"github.com/weir-limiter/weir/core/rules"
)

// call is one check as it is read from JSON or a query. Its strings share memory
// with the request and the parser.
type call struct {
	limiter.Request
	costs
	span time.Duration // the memory behind MaxWait, or a report's Latency
}

// costs is the memory behind a limiter.Costs.
type costs struct {
	cost  int64
	texts []byte // of values that the parser does not hold as strings
}

var errTooManyAttributes = fmt.Errorf("a check may have at most %d attributes", MaxAttributes)

func (c *call) reset() {
	c.Request = limiter.Request{Attributes: c.Attributes[:0], Costs: limiter.Costs{Units: c.Units[:0]}}
	c.texts = c.texts[:0]
}

// ReadCheck reads the JSON of a check, for a route that is in no hurry.
func ReadCheck(body []byte) (*limiter.Request, error) {
	c := new(call)
	v, err := parseJSON(new(fastjson.Parser), body)
	if err == nil {
		err = c.readJSON(v)
	}
	return &c.Request, err
}

// parseJSON reads an empty body as {}.
func parseJSON(p *fastjson.Parser, body []byte) (*fastjson.Value, error) {
	if body = bytes.TrimSpace(bytes.TrimPrefix(body, []byte("\ufeff"))); len(body) == 0 {
		return p.Parse("{}")
	}
	// The parser bounds the nesting, and the validator is the stricter.
	v, err := p.ParseBytes(body)
	if err == nil && fastjson.ValidateBytes(body) == nil {
		return v, nil
	}
	// Their messages quote the input, which may hold secrets.
	if syntax, ok := errors.AsType[*json.SyntaxError](json.Unmarshal(body, new(json.RawMessage))); ok {
		return nil, fmt.Errorf("the body is not valid JSON: %w, at byte %d", syntax, syntax.Offset)
	}
	return nil, fmt.Errorf("the body is nested more than %d deep", fastjson.MaxDepth)
}

// eachField passes the object's fields to read, until it fails. Null has none.
func eachField(what string, v *fastjson.Value, read func(name string, v *fastjson.Value) error) (err error) {
	if v.Type() == fastjson.TypeNull {
		return nil
	}
	if v.Type() != fastjson.TypeObject {
		return fmt.Errorf("%s must be a JSON object", what)
	}
	v.GetObject().Visit(func(name []byte, v *fastjson.Value) {
		if err == nil {
			err = read(view(name), v)
		}
	})
	return err
}

// scalar returns a string, number or boolean as text, and null as none.
func (c *costs) scalar(name string, v *fastjson.Value) (string, error) {
	switch v.Type() {
	case fastjson.TypeNull:
		return "", nil
	case fastjson.TypeString:
		return view(v.GetStringBytes()), nil
	case fastjson.TypeObject, fastjson.TypeArray:
		return "", fmt.Errorf("%.80q must be a string, a number or a boolean, not an %s", name, v.Type())
	}
	start := len(c.texts)
	c.texts = v.MarshalTo(c.texts)
	return view(c.texts[start:]), nil
}

// eachScalar is eachField for an object of strings, numbers and booleans.
func (c *costs) eachScalar(what string, v *fastjson.Value, read func(name, text string) error) error {
	return eachField(what, v, func(name string, v *fastjson.Value) error {
		text, err := c.scalar(name, v)
		if err != nil {
			return err
		}
		return read(name, text)
	})
}

func (c *call) readJSON(v *fastjson.Value) error {
	return eachField("a check", v, func(name string, v *fastjson.Value) error {
		switch name {
		case "attributes":
			return c.eachScalar("attributes", v, c.addAttribute)
		case "costs":
			return c.readUnits(&c.Costs, v)
		}
		text, err := c.scalar(name, v)
		known, invalid := c.setOption(name, text)
		if !known {
			return fmt.Errorf("unknown field %.80q: facts about the request go under \"attributes\"; "+
				"the other fields are cost, costs, priority, max_wait_ms, defer, peek, record and ticket", name)
		}
		return errors.Join(err, invalid)
	})
}

func (c *call) readQuery(query *fasthttp.Args) error {
	for key, value := range query.All() {
		name, text := view(key), view(value)
		known, err := c.setOption(name, text)
		if text == "" && (name == "peek" || name == "defer" || name == "ticket" || name == "record") {
			err = fmt.Errorf("%q has no value: write %[1]s=true or %[1]s=false", name) // either guess would mislead someone
		} else if unit, isCost := strings.CutPrefix(name, "cost."); isCost {
			err = addUnit(&c.Costs, unit, text)
		} else if !known && name != "code" { // Azure's function key
			err = c.addAttribute(AttributeOf(name), text)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// AttributeOf returns the attribute that a query's parameter names. Some generated clients
// write attributes[tenant] for tenant, whatever style the OpenAPI description asks for.
func AttributeOf(parameter string) string {
	if rest, nested := strings.CutPrefix(parameter, "attributes["); nested {
		return strings.TrimSuffix(rest, "]")
	}
	return parameter
}

func (c *call) addAttribute(name, value string) error {
	if len(c.Attributes) == MaxAttributes {
		return errTooManyAttributes
	}
	c.Attributes = append(c.Attributes, rules.Attribute{Name: name, Value: value})
	return nil
}

// setOption sets a field that is the same in JSON and in a query. Empty text leaves its default.
func (c *call) setOption(name, text string) (known bool, err error) {
	switch name {
	case "cost":
		err = c.setCost(&c.Costs, text)
	case "priority":
		c.Priority, err = limiter.ParsePriority(text)
	case "max_wait_ms":
		err = setSpan(&c.MaxWait, &c.span, name, text)
	case "defer":
		c.Defer, err = parseFlag(name, text)
	case "peek":
		c.Peek, err = parseFlag(name, text)
	case "record":
		c.Record, err = parseFlag(name, text)
	case "ticket":
		c.Ticket, err = parseFlag(name, text)
	case "attributes", "costs":
		err = errors.New("in a query, give each attribute as NAME=VALUE and each cost as cost.UNIT=AMOUNT")
	default:
		return false, nil
	}
	return true, err
}

func (c *costs) setCost(to *limiter.Costs, text string) error {
	if text == "" {
		return nil
	}
	n, err := parseAmount("cost", text)
	c.cost, to.Cost = int64(math.Ceil(n)), &c.cost
	return err
}

func (c *costs) readUnits(to *limiter.Costs, v *fastjson.Value) error {
	return c.eachScalar("costs", v, func(unit, text string) error { return addUnit(to, unit, text) })
}

func addUnit(to *limiter.Costs, unit, text string) error {
	if text == "" {
		return nil
	}
	if len(to.Units) == MaxAttributes {
		return fmt.Errorf("a call may have at most %d costs", MaxAttributes)
	}
	n, err := parseAmount(unit, text)
	if err != nil {
		return fmt.Errorf("in costs, %w", err)
	}
	to.Units = append(to.Units, limiter.UnitCost{Unit: unit, Amount: int64(math.Ceil(n))})
	return nil
}

// setSpan reads milliseconds into memory, and points field at it.
func setSpan(field **time.Duration, memory *time.Duration, name, text string) error {
	if text == "" {
		return nil
	}
	n, err := parseAmount(name, text)
	*memory, *field = time.Duration(min(n, 1e12)*float64(time.Millisecond)), memory
	return err
}

// parseAmount reads a number that is not negative. One too large to count stays too large for any limit.
func parseAmount(name, text string) (float64, error) {
	n, err := strconv.ParseFloat(text, 64)
	if err != nil && !errors.Is(err, strconv.ErrRange) || !(n >= 0) {
		return 0, fmt.Errorf("%.80q must be a number, 0 or more, not %.40q", name, text)
	}
	return min(n, float64(meter.MaxSpent)), nil
}

func parseFlag(name, text string) (bool, error) {
	set, err := strconv.ParseBool(text)
	if err != nil && text != "" {
		return false, fmt.Errorf("%q must be true or false, not %.40q", name, text)
	}
	return set, nil
}
