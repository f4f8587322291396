package channel

// This file is a batch's life, with no I/O. deliver.go carries out each step and reports its outcome.

// step is the next thing to do with a batch.
type step int

const (
	swapMarkers step = iota // get the previous marker and put a new one, in the batch's unit of work
	putMessages
	checkPuts   // MQSTAT
	recordDoubt // sync the batch and both marker ids here
	commit
	askForNew      // get the new marker under syncpoint, then back out
	askForPrevious // likewise
	putAgain       // a batch in doubt, where there are no markers to ask for
	commitAgain

	// The ends.
	deleteBatch // it was committed
	requeue     // it was in doubt, and is known to have been backed out, or has no markers and was refused
	abandon     // no commit left: back out, and the messages are free again
	stayInDoubt
)

func (s step) isEnd() bool { return s >= deleteBatch }

type outcome int

const (
	done   outcome = iota
	absent         // 2033, and only that, for a marker
	refused
	failed // there was no answer
)

// transitions gives the step after each outcome. Every failure before the record abandons
// the batch, and none after it does: from there only a marker, or a commit's answer, ends the doubt.
// With no markers delivery is at least once, so a batch that its own target refuses is queued again, where its culprit can be found.
var transitions = [...][4]step{
	swapMarkers:    {done: putMessages, absent: abandon, refused: abandon, failed: abandon},
	putMessages:    {done: checkPuts, absent: abandon, refused: abandon, failed: abandon},
	checkPuts:      {done: recordDoubt, absent: abandon, refused: abandon, failed: abandon},
	recordDoubt:    {done: commit, absent: abandon, refused: abandon, failed: abandon},
	commit:         {done: deleteBatch, absent: stayInDoubt, refused: stayInDoubt, failed: stayInDoubt},
	askForNew:      {done: deleteBatch, absent: askForPrevious, refused: stayInDoubt, failed: stayInDoubt},
	askForPrevious: {done: requeue, absent: stayInDoubt, refused: stayInDoubt, failed: stayInDoubt},
	putAgain:       {done: commitAgain, absent: requeue, refused: requeue, failed: stayInDoubt},
	commitAgain:    {done: deleteBatch, absent: requeue, refused: requeue, failed: stayInDoubt},
}

func (s step) next(o outcome) step { return transitions[s][o] }

// firstStep is where a batch starts, or resumes after a break.
func firstStep(inDoubt, hasMarkers bool) step {
	switch {
	case inDoubt && hasMarkers:
		return askForNew
	case inDoubt:
		return putAgain
	case hasMarkers:
		return swapMarkers
	}
	return putMessages
}

// countCheck decides whether puts may go without waiting for their answers, by whether MQSTAT has been accounting for them.
type countCheck struct {
	disagreements int  // in a row
	resending     bool // the batch that was not accounted for has yet to be committed
}

const mostDisagreements = 3

func (c *countCheck) synchronous() bool { return c.resending || c.disagreements >= mostDisagreements }

// disagreed notes a batch that MQSTAT did not account for, and reports whether that ends asynchronous puts.
func (c *countCheck) disagreed() (forGood bool) {
	c.disagreements, c.resending = c.disagreements+1, true
	return c.disagreements >= mostDisagreements
}

func (c *countCheck) committed(synchronously bool) {
	if c.resending = false; !synchronously {
		c.disagreements = 0
	}
}
