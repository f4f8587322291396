// Package plant names the points at which a test can plant a bug, to prove that its checker would see one.
//
// Only a build with the tag "planted" has the bugs. It turns on the one that ZMQDR_PLANT names.
// In any other build [Is] is the constant false, and the compiler drops the code behind it.
package plant

// Bug is a point in the source, and what goes wrong there.
type Bug string

// The bugs.
const (
	ResentBatch     Bug = "resent-batch"     // a batch is kept, though its marker shows that it was committed
	EarlyAnswer     Bug = "early-answer"     // a put is acknowledged before it is on disk
	MissingSync     Bug = "missing-sync"     // the log is written, but never synced
	OvertakingKey   Bug = "overtaking-key"   // a key takes a new route while its earlier messages wait
	NoBarriers      Bug = "no-barriers"      // no message is held behind earlier ones in another lane or store
	SkippedMarker   Bug = "skipped-marker"   // an intake's batch in doubt is backed out, whatever its marker shows
	ForgottenBranch Bug = "forgotten-branch" // a start rolls back the prepared branches
	StableMarker    Bug = "stable-marker"    // a marker on Kafka is read only up to the last stable offset
)
