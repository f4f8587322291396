package format

import "github.com/zmqdr/zmqdr/internal/field"

// Place is where a message stands in the order of its logical queue. Package barrier gives it meaning.
// It is kept in the index, and not in the message's blob. Before format 3 it is zero.
type Place struct {
	Ticket uint64
	// Class is 0 for a keyed message, whose binding names its class, and for one that is in no order.
	Class uint32
	// Behind is set if the message may have to wait for some in another store.
	Behind bool
}

// Fields lists the layout.
func (p *Place) Fields(c *field.Codec) {
	class := uint64(p.Class)
	c.Uvarint(&p.Ticket, &class)
	c.Bool(&p.Behind)
	if !c.Writing() {
		p.Class = uint32(class)
	}
}

// Run gives one place to the cells of a page from From on, up to the next run.
type Run struct {
	Place
	From byte
}

// Place returns that of a cell.
func (p *Contents) Place(index int) Place {
	for i := len(p.Runs) - 1; i >= 0; i-- {
		if int(p.Runs[i].From) <= index {
			return p.Runs[i].Place
		}
	}
	return Place{}
}

// Stamp gives every cell a ticket.
func (p *Contents) Stamp(ticket uint64, behind bool) {
	if len(p.Runs) == 0 {
		p.Runs = []Run{{}}
	}
	for i := range p.Runs {
		p.Runs[i].Ticket, p.Runs[i].Behind = ticket, behind
	}
}

// places lists those of one message, or of a link. Each layout has them at its end, so that format 2's
// is the same without them.
func places(c *field.Codec, cell *Cell, link *Contents) {
	if link == nil {
		cell.Place.Fields(c)
		return
	}
	field.List(c, &link.Runs, func(r *Run) {
		r.Fields(c)
		c.Byte(&r.From)
	})
}

// Report tells the rest of a pool what waits in a store.
type Report struct {
	Classes []KeyClass
	Groups  []Waiting
}

// Waiting is the oldest round among some messages.
type Waiting struct {
	Class    uint64 // its index in the report
	Priority byte
	Slot     uint64 // from 1, and 0 for messages in any slot or none
	Round    uint64
}

// Fields lists the layout.
func (r *Report) Fields(c *field.Codec) {
	field.List(c, &r.Classes, func(k *KeyClass) { c.String(&k.Queue, &k.Key, &k.Whens, &k.Verdicts) })
	field.List(c, &r.Groups, func(w *Waiting) {
		c.Byte(&w.Priority)
		c.Uvarint(&w.Class, &w.Slot, &w.Round)
		if w.Class >= uint64(len(r.Classes)) {
			c.Failf("class %d is not among the %d of its report", w.Class, len(r.Classes))
		}
	})
}
