package intake

import (
	"strings"
	"time"

	"github.com/zmqdr/zmqdr/gateway/internal/local"
	"github.com/zmqdr/zmqdr/gateway/internal/mqi"
	"github.com/zmqdr/zmqdr/internal/mq"
	"github.com/zmqdr/zmqdr/xmitq/note"
)

// State is what an intake is doing on one gateway.
type State string

// The states. Only in Draining and WaitingForRoom does the gateway hold the source.
const (
	Starting       State = "starting"
	Draining       State = "draining" // also while the source is empty
	WaitingForRoom State = "waiting for room"
	StandingBy     State = "standing by" // another reader has the source, or this gateway is quiescing
	Retrying       State = "retrying"
	Resolving      State = "resolving" // a batch is in doubt
	Stopped        State = "stopped"   // by an operator, or since the store is an adopted one
)

// Status is an intake as one gateway sees it. Its counts are since the gateway's start.
type Status struct {
	Name        string    `json:"name"`
	Queue       string    `json:"queue"` // empty if it has left the routing file, and still has a doubt
	QMgr        string    `json:"qmgr"`  // once it has been reached
	State       State     `json:"state"`
	Since       time.Time `json:"since"`
	Problem     string    `json:"problem"` // why it is not draining, with any MQSC to run
	Warnings    []string  `json:"warnings"`
	Taken       int64     `json:"taken"`
	DeadLetters int64     `json:"dead_letters"`
	SourceDepth int       `json:"source_depth"` // when it was last seen
	InDoubt     int       `json:"in_doubt"`     // messages, whose batch is among the gateway's branches
	// Left is never less than the number of messages that it took and that are still on their way
	// from this store. It is final once State is Stopped.
	Left int `json:"left"`
}

// stoppedNote is shared by a pool, and named by the intake.
var stoppedNote = note.Flag("stopped-intake/")

// SetStopped stops or starts an intake on every gateway of the pool. Each follows after its batch.
func SetStopped(site *mqi.Site, name string, stopped bool) error {
	return stoppedNote.Set(site.Store.Shared(), name, stopped)
}

// onTheirWay counts the messages of each transmission queue that has any from before a time. A
// message keeps its time of arrival wherever it is moved, but does not say who put it.
func onTheirWay(site *mqi.Site, before time.Time) (messages int) {
	depths := site.Store.DepthsAsOldAs(before)
	for _, q := range site.Store.Queues() {
		if strings.Contains(q.Name(), "@") { // taken over from a store whose intake may have run later
			depths[q.Name()] = max(depths[q.Name()], q.Depth())
		}
	}
	for name, depth := range depths {
		if site.File().LocalQueues[name] == nil && name != mq.DeadLetterQueue && !strings.HasPrefix(name, local.TemporaryPrefix) {
			messages += depth
		}
	}
	return messages
}
