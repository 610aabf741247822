package fingerprint

import (
	"bytes"
	"io"
	"mime"
	"mime/multipart"
	"net/url"
	"strings"
)

// FormValues returns the values of the named field of an urlencoded or
// multipart body, in order, as net/http would give them to a handler. Files
// and the query are left out. It returns nil if the body is not such a form.
func FormValues(r *Request, name string) []string {
	if contentCoding(r) != "" {
		return nil
	}
	media, params, _ := mime.ParseMediaType(r.ContentType) // the type survives a bad parameter
	switch media {
	case formType:
		form, _ := url.ParseQuery(string(r.Body)) // a bad field does not hide the good ones
		values := form[name]
		for i, value := range values {
			values[i] = strings.Clone(value) // or a short key would hold a copy of the whole body
		}
		return values
	case formDataType:
		return partValues(multipart.NewReader(bytes.NewReader(r.Body), params["boundary"]), name)
	}
	return nil
}

func partValues(parts *multipart.Reader, name string) (values []string) {
	for {
		part, err := parts.NextPart()
		if err == io.EOF { //nolint:errorlint // a wrapped EOF is a body that broke off
			return values
		}
		if err != nil {
			return nil
		}
		if part.FormName() != name || part.FileName() != "" {
			continue
		}
		value, err := io.ReadAll(part)
		if err != nil {
			return nil
		}
		values = append(values, string(value))
	}
}
