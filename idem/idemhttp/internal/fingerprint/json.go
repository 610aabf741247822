package fingerprint

import (
	"bytes"
	"crypto/sha256"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"
)

// The canonical form of a JSON value is one of
//
//	" text 0xFF     a string, unescaped; UTF-8 never holds 0xFF
//	text ,          a number, true, false or null, as written
//	[ values ]
//	{ members }     each a string and a value, sorted by name
//	# digest        an object whose members take more than maxInlineObject bytes
const (
	endOfString = 0xFF

	// Sorting an object moves all that is inside it. Replacing a large one with
	// its digest stops each enclosing object from moving those bytes again.
	maxInlineObject = 512

	// As in encoding/json. It is checked here too, so that fingerprints stay as
	// they are if the validator's limit is raised.
	maxDepth = 10000
)

// Duplicates are allowed since they keep their order. Invalid UTF-8 and lone
// surrogates are not: decoders disagree on what they mean.
var allowDuplicates = []jsontext.Options{jsontext.AllowDuplicateNames(true)}

// An object is a JSON object whose end has not been reached.
type object struct {
	start   int  // of its "{" in encoder.buf
	members int  // of its first in encoder.members
	wide    bool // some name is not ASCII
}

// json appends the canonical form of src, or reports that it is not one JSON
// value. Once src is known to be valid, the first byte of each token says all,
// and walking it here is much faster than asking a decoder for tokens.
func (e *encoder) json(src []byte) bool {
	if !jsontext.Value(src).IsValid(allowDuplicates...) {
		return false
	}
	start, depth := len(e.buf), 0
	e.tag(tagJSON)
	lastString := 0
	backslash := indexFrom(src, 0, '\\')
	for i := 0; i < len(src); i++ {
		switch c := src[i]; c {
		case ' ', '\t', '\r', '\n', ',':
		case '"':
			lastString = len(e.buf)
			end := indexFrom(src, i+1, '"')
			if end < backslash {
				e.buf = append(e.buf, src[i:end]...)
			} else {
				end = closingQuote(src, backslash)
				backslash = indexFrom(src, end, '\\')
				e.buf, _ = jsontext.AppendUnquote(append(e.buf, '"'), src[i:end+1]) // valid, so it cannot fail
			}
			e.tag(endOfString)
			i = end
		case ':':
			e.beginMember(lastString)
		case '{', '[':
			if depth++; depth > maxDepth {
				e.rewind(start)
				return false
			}
			if c == '{' {
				e.objects = append(e.objects, object{start: len(e.buf), members: len(e.members)})
			}
			e.tag(c)
		case ']':
			depth--
			e.tag(c)
		case '}':
			depth--
			e.endObject()
		default:
			end := endOfLiteral(src, i)
			e.buf = append(append(e.buf, src[i:end]...), ',')
			i = end - 1
		}
	}
	return true
}

// beginMember notes that the string just appended, at from, is a name.
func (e *encoder) beginMember(from int) {
	key := e.since(from + 1)
	name := e.at(key)
	var rank uint64
	var all byte
	for i, c := range name {
		if i < 8 {
			rank |= uint64(upper(c)) << (56 - 8*i)
		}
		if c != endOfString {
			all |= c
		}
	}
	if all >= utf8.RuneSelf {
		e.objects[len(e.objects)-1].wide = true
	}
	// Filled in place: copying a struct that was just written field by field stalls the processor.
	e.members = append(e.members, member{})
	m := &e.members[len(e.members)-1]
	m.rank, m.key.from, m.key.to, m.text.from = rank, key.from, key.to, from
}

// endObject sorts the innermost object. Names that differ only in case keep
// their order, since encoding/json gives a struct field the last of them.
func (e *encoder) endObject() {
	o := e.objects[len(e.objects)-1]
	members := e.members[o.members:]
	e.objects, e.members = e.objects[:len(e.objects)-1], e.members[:o.members]

	end := len(e.buf)
	for i := len(members) - 1; i >= 0; i-- {
		members[i].text.to, end = end, members[i].text.from
	}
	if o.wide {
		e.sortGroups(members)
	} else {
		e.sortFolded(members)
	}
	sorted := e.gather(members)
	if len(sorted) > maxInlineObject {
		digest := sha256.Sum256(sorted)
		e.buf = append(append(e.buf[:o.start], '#'), digest[:]...)
		return
	}
	copy(e.buf[o.start+1:], sorted)
	e.tag('}')
}

// indexFrom returns the index of the first c at or after from, or len(src).
func indexFrom(src []byte, from int, c byte) int {
	if i := bytes.IndexByte(src[from:], c); i >= 0 {
		return from + i
	}
	return len(src)
}

// closingQuote returns the end of the string that has an escape at i.
func closingQuote(src []byte, i int) int {
	for ; src[i] != '"'; i++ {
		if src[i] == '\\' {
			i++
		}
	}
	return i
}

func endOfLiteral(src []byte, i int) int {
	for i < len(src) && src[i] > ' ' && src[i] != ',' && src[i] != '}' && src[i] != ']' {
		i++
	}
	return i
}

// isUnlabelledJSON reports whether a body that came with no type, or as a form
// (as from curl -d), can only be meant as JSON. With "=" or "&" in it, a
// handler that believes the label would find fields there.
func isUnlabelledJSON(body []byte, media mediaType) bool {
	kind := jsontext.Value(body).Kind()
	return (kind == '{' || kind == '[') && (media.name == "" || !bytes.ContainsAny(body, "=&"))
}
