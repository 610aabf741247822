package fingerprint

import (
	"bytes"
	"crypto/sha256"
	"io"
	"maps"
	"mime/multipart"
	"slices"
	"strings"
)

// multipart appends the canonical form of a multipart body, or reports that it
// does not parse.
//
// In a form, order counts only among the values of one name and among its
// files. Binders get parts from a map, so they see no other order, and fasthttp
// writes the body out again from that map before we see it. In other multipart
// types all order counts.
func (e *encoder) multipart(media mediaType, body []byte, only *selection) bool {
	// The reader takes a body that breaks off in a part's headers for complete.
	if bytes.LastIndex(body, []byte("--"+media.boundary+"--")) < 0 {
		return false
	}
	start := len(e.buf)
	parts := multipart.NewReader(bytes.NewReader(body), media.boundary)
	content, chunk := sha256.New(), make([]byte, 4096)
	for {
		// Raw, as not every reader decodes quoted-printable.
		part, err := parts.NextRawPart()
		if err == io.EOF { //nolint:errorlint // a wrapped EOF is a body that broke off
			break
		}
		if err == nil {
			content.Reset()
			_, err = io.CopyBuffer(content, part, chunk)
		}
		if err != nil || len(e.members) == maxFields {
			e.rewind(start)
			return false
		}
		if !only.includes(part.FormName()) {
			continue
		}
		from := len(e.buf)
		isFile := part.FileName() != ""
		if media.name == formDataType {
			e.text(part.FormName())
			if isFile {
				e.tag(1)
			}
		}
		key := e.since(from)
		e.partHeader(part, media.name == formDataType && !isFile)
		e.buf = content.Sum(e.buf)
		e.members = append(e.members, member{key: key, text: e.since(key.to)})
	}
	e.sortExact(e.members)
	e.list(start, tagMultipart)
	return true
}

func (e *encoder) partHeader(part *multipart.Part, isField bool) {
	names := slices.Sorted(maps.Keys(part.Header))
	if isField {
		names = slices.DeleteFunc(names, func(name string) bool { return isDefault(name, part.Header[name]) })
	}
	e.count(len(names))
	for _, name := range names {
		e.text(name)
		e.count(len(part.Header[name]))
		for _, value := range part.Header[name] {
			e.headerValue(name, value)
		}
	}
}

// headerValue ignores the quoting and order of a disposition's parameters. It
// keeps the directories of a file name, which Part.FileName would drop.
func (e *encoder) headerValue(name, value string) {
	if name == "Content-Disposition" {
		if params, ok := parseParams(value); ok {
			disposition, _, _ := strings.Cut(value, ";")
			e.tag(tagForm)
			e.text(strings.ToLower(strings.TrimSpace(disposition)))
			e.params(params)
			return
		}
	}
	e.tag(tagBytes)
	e.text(value)
}

// isDefault reports whether a header of a plain field says only what holds
// without it. Some clients send these, and fasthttp drops them.
func isDefault(name string, values []string) bool {
	if len(values) != 1 {
		return false
	}
	switch name {
	case "Content-Length":
		return true
	case "Content-Type":
		media := parseMediaType(values[0])
		return media.name == "text/plain" && len(media.params) == 0
	case "Content-Transfer-Encoding":
		return slices.Contains([]string{"7bit", "8bit", "binary"}, strings.ToLower(values[0]))
	}
	return false
}
