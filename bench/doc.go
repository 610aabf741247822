// Package bench measures idemkit against a plain baseline and Fiber's own middleware.
// Run it with "make bench"; docs/performance.md has the method and the figures.
package bench
