// Package formbody writes a parsed multipart form as a body again, for servers and
// middleware that parse a form and drop its bytes before it can be fingerprinted.
package formbody

import (
	"io"
	"maps"
	"mime/multipart"
	"slices"
)

// Write writes form to w. Equal forms give equal bytes.
func Write(w io.Writer, form *multipart.Form, boundary string) error {
	mw := multipart.NewWriter(w)
	if err := mw.SetBoundary(boundary); err != nil {
		return err
	}
	for _, name := range slices.Sorted(maps.Keys(form.Value)) {
		for _, value := range form.Value[name] {
			if err := mw.WriteField(name, value); err != nil {
				return err
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(form.File)) {
		for _, file := range form.File[name] {
			if err := writeFile(mw, file); err != nil {
				return err
			}
		}
	}
	return mw.Close()
}

func writeFile(mw *multipart.Writer, file *multipart.FileHeader) error {
	part, err := mw.CreatePart(file.Header)
	if err != nil {
		return err
	}
	content, err := file.Open()
	if err != nil {
		return err
	}
	defer content.Close()
	_, err = io.Copy(part, content)
	return err
}
