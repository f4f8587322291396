package channel

// countCheck decides whether puts may go without waiting for their answers, by whether MQSTAT has
// been accounting for them.
type countCheck struct {
	disagreements int  // in a row
	resending     bool // the batch that was not accounted for has yet to be committed
}

const mostDisagreements = 3

func (c *countCheck) synchronous() bool { return c.resending || c.disagreements >= mostDisagreements }

// disagreed notes a batch that MQSTAT did not account for, and reports whether that ends asynchronous puts.
func (c *countCheck) disagreed() (forGood bool) {
	c.disagreements++
	c.resending = true
	return c.disagreements >= mostDisagreements
}

func (c *countCheck) committed(synchronously bool) {
	c.resending = false
	if !synchronously {
		c.disagreements = 0
	}
}
