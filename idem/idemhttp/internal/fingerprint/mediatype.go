package fingerprint

import (
	"maps"
	"mime"
	"regexp"
	"slices"
	"strings"
)

const (
	formType     = "application/x-www-form-urlencoded"
	formDataType = "multipart/form-data"
)

// A mediaType is a parsed Content-Type. One that does not parse has the whole
// header as its name, between NULs that keep it from matching any known type.
type mediaType struct {
	name     string
	boundary string
	params   map[string]string // without a multipart boundary or charset=utf-8
}

func parseMediaType(header string) mediaType {
	name, rest, _ := strings.Cut(header, ";")
	name, rest = strings.ToLower(strings.TrimSpace(name)), strings.TrimSpace(rest)
	if rest == "" || strings.EqualFold(rest, "charset=utf-8") {
		return mediaType{name: name} // nearly every request, and spared a map
	}
	params, ok := parseParams(header)
	if !ok {
		return mediaType{name: "\x00" + header + "\x00"}
	}
	media := mediaType{name: name, params: params}
	if media.isMultipart() {
		media.boundary = params["boundary"]
		delete(params, "boundary")
	}
	if charset, ok := params["charset"]; ok {
		params["charset"] = strings.ToLower(charset)
		if params["charset"] == "utf-8" {
			delete(params, "charset")
		}
	}
	return media
}

// parseParams returns the parameters of a header, unless parsing may have lost
// something: package mime drops extended parameters (name*=) that it cannot
// decode, and guesses at what a backslash means.
func parseParams(header string) (params map[string]string, ok bool) {
	_, params, err := mime.ParseMediaType(header)
	return params, err == nil && !lossyParam.MatchString(header)
}

var lossyParam = regexp.MustCompile(`\\|\*[0-9]*\s*=`)

func (m mediaType) isJSON() bool {
	return m.name == "application/json" || m.name == "text/json" || strings.HasSuffix(m.name, "+json")
}

func (m mediaType) isMultipart() bool { return strings.HasPrefix(m.name, "multipart/") }

// isUTF8 matters to JSON: in another charset, "\u00e9" and the UTF-8 bytes of
// that letter are different text.
func (m mediaType) isUTF8() bool { return m.params["charset"] == "" }

func (e *encoder) params(params map[string]string) {
	e.count(len(params))
	if len(params) == 0 {
		return
	}
	for _, name := range slices.Sorted(maps.Keys(params)) {
		e.text(name)
		e.text(params[name])
	}
}
