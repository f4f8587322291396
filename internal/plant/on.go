//go:build planted

package plant

import "os"

var planted = Bug(os.Getenv("ZMQDR_PLANT"))

// Is reports whether a bug is planted.
func Is(bug Bug) bool { return bug == planted }
