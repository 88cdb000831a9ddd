package keying

import (
	"bytes"
	"crypto/sha256"
	"encoding/base64"
	"slices"
)

const (
	// hashMarker starts a hashed value. No literal value has it: colons are escaped.
	hashMarker = "sha256:"
	// hashBytes is how much of the digest is kept: a collision takes 2^96 attempts.
	hashBytes = 24
	// minHashedBytes is the length from which a text or binary part of a primary
	// key is hashed. A shorter one could be found from its hash by enumeration.
	minHashedBytes = 8
	// maxScannedLiterals is the maximum number of keys for which FindLiteral builds no map.
	maxScannedLiterals = 8
)

// isHashed reports whether the entry for a literal key is stored under a hash.
func (k *Keyer) isHashed(literal []byte) bool {
	if k.unique || !k.hasStrings {
		return k.unique
	}
	rest := literal[len(k.prefix):]
	for _, c := range k.index {
		var part []byte
		part, rest, _ = bytes.Cut(rest, []byte{','})
		size := len(part) - 2*bytes.Count(part, []byte{'%'})
		if c.Kind == Bytes {
			size = len(part) / 2
		}
		if c.Kind.isString() && size >= minHashedBytes {
			return true
		}
	}
	return false
}

// AppendEntryKey appends the key that names the entry for a literal key, in both
// tiers and in the log. Values that may be secrets are replaced by their hash.
// literal may lie in the spare capacity of dst.
func (k *Keyer) AppendEntryKey(dst, literal []byte) []byte {
	if len(literal) < len(k.prefix) || !k.isHashed(literal) {
		return append(dst, literal...)
	}
	sum := sha256.Sum256(literal)
	return base64.RawURLEncoding.AppendEncode(append(append(dst, k.prefix...), hashMarker...), sum[:hashBytes])
}

// LiteralKeys holds the literal keys behind one read's hashed entry keys,
// since a load needs the values. The zero value is empty.
type LiteralKeys struct {
	pairs []keyPair
	text  []byte // backs pairs
	byKey map[string][]byte
}

type keyPair struct{ entryKey, literal []byte }

// Reset clears the keys and keeps the buffers.
func (l *LiteralKeys) Reset() { l.pairs, l.text, l.byKey = l.pairs[:0], l.text[:0], nil }

// Add returns the entry key for literal, which is literal itself unless it is hashed.
func (l *LiteralKeys) Add(k *Keyer, literal []byte) []byte {
	if !k.isHashed(literal) {
		return literal
	}
	start := len(l.text)
	l.text = k.AppendEntryKey(append(l.text, literal...), literal)
	pair := keyPair{entryKey: slices.Clip(l.text[start+len(literal):]), literal: l.text[start:][:len(literal)]}
	l.pairs, l.byKey = append(l.pairs, pair), nil
	return pair.entryKey
}

// FindLiteral undoes Add. A key that was not hashed is its own literal.
func (l *LiteralKeys) FindLiteral(entryKey []byte) []byte {
	if len(l.pairs) <= maxScannedLiterals {
		for _, pair := range l.pairs {
			if bytes.Equal(pair.entryKey, entryKey) {
				return pair.literal
			}
		}
		return entryKey
	}
	if l.byKey == nil {
		l.byKey = make(map[string][]byte, len(l.pairs))
		for _, pair := range l.pairs {
			l.byKey[string(pair.entryKey)] = pair.literal
		}
	}
	if literal, hashed := l.byKey[string(entryKey)]; hashed {
		return literal
	}
	return entryKey
}
