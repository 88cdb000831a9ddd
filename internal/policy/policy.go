// Package policy parses a model's cache tag. It is not public API.
package policy

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

// maxLifetime keeps sums of lifetimes and jitter far from overflowing.
const maxLifetime = 365 * 24 * time.Hour

// Policy is how a model's rows are cached.
type Policy struct {
	TTL, NullTTL, StaleWhileRefresh, StaleIfError time.Duration
	// Jitter is the maximum extra lifetime, as a fraction from 0 to 1.
	Jitter                float64
	Local, Bloom, Queries bool
	// Range is nil when every key is valid.
	Range *Range
}

// tagKey is a key of the cache tag. Its value arrives in lower case without spaces.
type tagKey struct {
	name   string
	isFlag bool // may stand without a value, for true
	set    func(p *Policy, value string) error
}

var tagKeys = []tagKey{
	{"on", true, func(_ *Policy, v string) error {
		if v != "true" {
			return errors.New(`expected no value; cache:"-" turns caching off`)
		}
		return nil
	}},
	{"ttl", false, func(p *Policy, v string) error { return parseLifetime(&p.TTL, v, false) }},
	{"jitter", false, parseJitter},
	{"nullTTL", false, func(p *Policy, v string) error { return parseLifetime(&p.NullTTL, v, true) }},
	{"range", false, parseRange},
	{"bloom", true, func(p *Policy, v string) error { return parseFlag(&p.Bloom, v) }},
	{"staleWhileRefresh", false, func(p *Policy, v string) error { return parseLifetime(&p.StaleWhileRefresh, v, true) }},
	{"staleIfError", false, func(p *Policy, v string) error { return parseLifetime(&p.StaleIfError, v, true) }},
	{"local", true, func(p *Policy, v string) error { return parseFlag(&p.Local, v) }},
	{"queries", true, func(p *Policy, v string) error { return parseFlag(&p.Queries, v) }},
}

// Parse reads a cache tag such as "ttl:10m;bloom". It returns nil for "-".
// The model's name is for errors.
func Parse(model, tag string) (*Policy, error) {
	if strings.TrimSpace(tag) == "-" {
		return nil, nil
	}
	p := &Policy{TTL: 10 * time.Minute, NullTTL: time.Minute, Jitter: 0.2, Local: true}
	seen := map[string]bool{}
	for setting := range strings.SplitSeq(tag, ";") {
		if strings.TrimSpace(setting) == "" {
			continue
		}
		if err := p.applySetting(setting, seen); err != nil {
			return nil, newTagError(model, err)
		}
	}
	if len(seen) == 0 {
		return nil, newTagError(model, errors.New(`it is empty; write "on" for the defaults`))
	}
	return p, nil
}

func newTagError(model string, err error) error {
	names := make([]string, len(tagKeys))
	for i, key := range tagKeys {
		names[i] = key.name
	}
	return fmt.Errorf("cache tag of %s: %w (valid keys: %s)", model, err, strings.Join(names, ", "))
}

// spaceBetweenDigits finds "1 0", which must not be read as 10.
var spaceBetweenDigits = regexp.MustCompile(`\d\s+\d`)

func (p *Policy) applySetting(setting string, seen map[string]bool) error {
	name, rawValue, hasValue := strings.Cut(setting, ":")
	name, rawValue = strings.TrimSpace(name), strings.TrimSpace(rawValue)
	i := slices.IndexFunc(tagKeys, func(key tagKey) bool { return strings.EqualFold(key.name, name) })
	if i < 0 {
		return fmt.Errorf("unknown key %q", name)
	}
	key := tagKeys[i]
	if seen[key.name] {
		return fmt.Errorf("%s is given twice", key.name)
	}
	seen[key.name] = true
	value := strings.ToLower(rawValue)
	if !spaceBetweenDigits.MatchString(value) {
		value = strings.Join(strings.Fields(value), "")
	}
	if key.isFlag && !hasValue {
		value = "true"
	}
	if err := key.set(p, value); err != nil {
		return fmt.Errorf("bad value %q for %s: %w", rawValue, key.name, err)
	}
	return nil
}

func parseFlag(flag *bool, value string) error {
	if value != "true" && value != "false" {
		return errors.New("expected true or false")
	}
	*flag = value == "true"
	return nil
}

func parseLifetime(lifetime *time.Duration, value string, zeroIsOff bool) error {
	d, err := time.ParseDuration(value)
	if err == nil && (d == 0 && zeroIsOff || time.Millisecond <= d && d <= maxLifetime) {
		*lifetime = d
		return nil
	}
	const message = "expected a duration from 1ms to 8760h, such as 30s or 10m"
	if zeroIsOff {
		return errors.New(message + ", or 0 for off")
	}
	return errors.New(message)
}

func parseJitter(p *Policy, value string) error {
	number, isPercent := strings.CutSuffix(value, "%")
	percent, err := strconv.ParseFloat(number, 64)
	if err == nil && (percent == 0 || isPercent && 0 < percent && percent <= 100) {
		p.Jitter = percent / 100
		return nil
	}
	return errors.New("expected a percentage from 0% to 100%")
}
