//go:build !linux

package conf

// writers never sees one, since only Linux tells of a close.
type writers struct{}

func watchWriters(string) writers { return writers{} }
func (writers) close()            {}
func (writers) any() bool         { return false }
