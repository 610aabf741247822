// Package adapters has no API. The packages below it connect frameworks to idemhttp, and its
// tests run them side by side.
package adapters
