//go:build !planted

package plant

// Is reports whether a bug is planted.
func Is(Bug) bool { return false }
