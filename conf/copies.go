package conf

import (
	"fmt"
	"slices"
	"strings"

	"github.com/zmqdr/zmqdr/conf/internal/strict"
	"github.com/zmqdr/zmqdr/internal/mq"
	"github.com/zmqdr/zmqdr/internal/mq/selector"
)

// Copy is one entry of a routed queue's copy_to.
type Copy struct {
	Queue    string `key:"queue" alone:"" name:"48" required:"the name of a queue in this file" doc:"A routed, remote or local queue, or an alias of one."`
	When     string `key:"when" doc:"A JMS selector. Only the messages that match it are copied."`
	WhenFull string `key:"when_full" default:"refuse" oneof:"refuse skip" doc:"If that queue is full, put-disabled, without a route or too small for the message: refuse the whole put, or go on without this copy."`
}

// Skips reports whether a put goes on without this copy, if its queue refuses it.
func (c Copy) Skips() bool { return c.WhenFull == "skip" }

// String says where the copies go, and on what terms.
func (c Copy) String() string {
	text := c.Queue
	if c.When != "" {
		text += " when " + c.When
	}
	if c.Skips() {
		text += ", unless it is full"
	}
	return text
}

// maxCopies is how many copies one put can make, with the copies of its copies.
const maxCopies = 32

// behindAlias returns the queue that a name stands for.
func (f *File) behindAlias(name string) string {
	if alias := f.Aliases[name]; alias != nil {
		return alias.Target
	}
	return name
}

func (c checker) copies(name string, q *RoutedQueue) {
	path := "routed_queues." + name + ".copy_to"
	for i, entry := range q.CopyTo {
		at := fmt.Sprintf("%s[%d]", path, i)
		c.copyEntry(at, entry)
		if slices.ContainsFunc(q.CopyTo[:i], func(other Copy) bool { return other.Queue == entry.Queue }) {
			c.Failf(at, "%s is already listed; keep one entry, with OR in its when", entry.Queue)
		}
	}
	reached, circle := c.file.reachedByCopies([]string{name}, nil)
	switch {
	case circle != nil:
		c.Failf(path, "the copies go in a circle, %s; remove one of those entries", strings.Join(circle, " to "))
	case len(reached) > maxCopies:
		c.Failf(path, "one put would make over %d copies, with the copies of its copies; remove some", maxCopies)
	case len(slices.Compact(slices.Sorted(slices.Values(reached)))) < len(reached):
		c.warnf(path, "one put can reach the same queue in two ways, and that queue then gets it twice")
	}
	if q.YieldToHome && len(q.CopyTo) > 0 {
		c.warnf(path, "while the queue yields to home, the puts that go there are not copied")
	}
}

func (c checker) copyEntry(path string, entry Copy) {
	f, target := c.file, c.file.behindAlias(entry.Queue)
	switch routed := f.RoutedQueues[target]; {
	case target == mq.DeadLetterQueue:
		c.Failf(path, "the dead-letter queue takes no copies; name another queue")
	case routed == nil && f.RemoteQueues[target] == nil && f.LocalQueues[target] == nil:
		c.Failf(path, "%q is not a routed, remote or local queue in this file; %s", target, strict.Suggest(target, f.QueueNames()))
	case routed != nil && routed.YieldToHome:
		c.Failf(path, "%s has yield_to_home, and a copy cannot go home; name another queue", target)
	}
	if entry.When != "" {
		_, err := selector.Parse(entry.When)
		c.failIf(path+".when", err)
	}
}

// reachedByCopies adds to reached each queue that gets a copy of a put to the last queue of way.
// It stops at a circle, and once there are too many.
func (f *File) reachedByCopies(way, reached []string) (all, circle []string) {
	q := f.RoutedQueues[way[len(way)-1]]
	if q == nil {
		return reached, nil
	}
	for _, entry := range q.CopyTo {
		target := f.behindAlias(entry.Queue)
		onward := append(slices.Clip(way), target)
		if from := slices.Index(way, target); from >= 0 {
			return reached, onward[from:]
		}
		if len(reached) > maxCopies {
			break
		}
		reached, circle = f.reachedByCopies(onward, append(reached, target))
		if circle != nil {
			break
		}
	}
	return reached, circle
}
