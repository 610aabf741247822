// Package formbody writes a parsed multipart form as a body again, for servers and
// middleware that parse a form and drop its bytes before it can be fingerprinted.
package formbody

import (
	"bytes"
	"fmt"
	"maps"
	"mime"
	"mime/multipart"
	"net/http"
	"slices"
)

// Bytes returns form as a body. Equal forms give equal bytes. It does without
// [multipart.Writer], which refuses boundaries that clients send and readers accept, such as "*****".
func Bytes(form *multipart.Form, boundary string) ([]byte, error) {
	var body bytes.Buffer
	for _, name := range slices.Sorted(maps.Keys(form.Value)) {
		disposition := mime.FormatMediaType("form-data", map[string]string{"name": name})
		for _, value := range form.Value[name] {
			fmt.Fprintf(&body, "--%s\r\nContent-Disposition: %s\r\n\r\n%s\r\n", boundary, disposition, value)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(form.File)) {
		for _, file := range form.File[name] {
			fmt.Fprintf(&body, "--%s\r\n", boundary)
			if err := writeFile(&body, file); err != nil {
				return nil, err
			}
		}
	}
	fmt.Fprintf(&body, "--%s--\r\n", boundary)
	return body.Bytes(), nil
}

func writeFile(body *bytes.Buffer, file *multipart.FileHeader) error {
	content, err := file.Open()
	if err != nil {
		return err
	}
	defer content.Close()
	_ = http.Header(file.Header).Write(body) // a Buffer takes everything
	body.WriteString("\r\n")
	_, err = body.ReadFrom(content)
	body.WriteString("\r\n")
	return err
}
