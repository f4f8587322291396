package display

import "github.com/zmqdr/zmqdr/routing"

// Copy is one entry of a queue's copy_to. It counts committed puts, since the start or a reset.
type Copy struct {
	Queue      string `json:"queue"`
	When       string `json:"when,omitempty"`
	WhenFull   string `json:"when_full"`
	Messages   int64  `json:"messages"`
	Skipped    int64  `json:"skipped"`
	WhySkipped string `json:"why_skipped,omitempty"` // the latest
}

func describeCopies(q *routing.Queue) (copies []Copy) {
	for _, c := range q.Copies {
		shown := Copy{Queue: c.Queue, When: c.When, WhenFull: c.WhenFull, Messages: c.Made.Load(), Skipped: c.Skipped.Load()}
		if why := c.WhySkipped.Load(); why != nil && shown.Skipped > 0 {
			shown.WhySkipped = *why
		}
		copies = append(copies, shown)
	}
	return copies
}

// CopyFate says whether a message would be copied from one queue to another.
type CopyFate struct {
	From     string `json:"from"`
	Queue    string `json:"queue"`
	When     string `json:"when,omitempty"`
	WhenFull string `json:"when_full"`
	Copied   bool   `json:"copied"`
}

// explainCopies follows a message's copies, and theirs.
func explainCopies(table *routing.Table, q *routing.Queue, m routing.Message) (fates []CopyFate) {
	for _, c := range q.Copies {
		copied := c.Matches(m)
		fates = append(fates, CopyFate{q.Name, c.Queue, c.When, c.WhenFull, copied})
		if onward := table.Resolve(c.Queue, "").Remote; copied && onward != nil {
			fates = append(fates, explainCopies(table, onward, m)...)
		}
	}
	return fates
}
