package mqi

import (
	"cmp"

	"github.com/zmqdr/zmqdr/internal/mq"
	"github.com/zmqdr/zmqdr/internal/protocol/wire"
)

const maxSelectors = 256

// Attributes are an object's, by selector: an int or a string.
type Attributes map[int32]any

// Values of MQIA_Q_TYPE.
const (
	LocalQueue  = 1
	aliasQueue  = 3
	RemoteQueue = 6
)

// Flag is an attribute that is on or off.
func Flag(on bool) int {
	if on {
		return 1
	}
	return 0
}

// QueueAttributes returns those that every kind of queue has.
func (o *Object) QueueAttributes(kind int) Attributes {
	def := &o.Resolved
	return Attributes{
		mq.AttrQueueType: kind, mq.AttrQueueName: o.Name, mq.AttrQueueDesc: def.Description,
		mq.AttrDefPersistence: Flag(def.Persistent), mq.AttrDefPriority: def.DefaultPriority, mq.AttrInhibitPut: Flag(!def.Put),
	}
}

// AsOpened returns a queue's attributes as the handle sees them: one that was opened through an alias
// is of that type.
func (o *Object) AsOpened(a Attributes) Attributes {
	if o.Resolved.Name != o.Name {
		a[mq.AttrQueueType], a[mq.AttrBaseQueue] = aliasQueue, o.Resolved.Name
	}
	return a
}

// CheckInquiry refuses one that MQ would.
func CheckInquiry(asked *wire.Inquire) error {
	if max(len(asked.Selectors), int(asked.IntCount)) > maxSelectors || asked.IntCount < 0 || asked.TextLength < 0 {
		return mq.SelectorError.Because("the counts are negative, or past the limit of %d selectors", maxSelectors)
	}
	for _, selector := range asked.Selectors {
		if !mq.IsSelector(selector) {
			return mq.SelectorError.Because("%d is not an attribute's selector", selector)
		}
	}
	return nil
}

// Answer gives -1 or asterisks, with a warning, for what the object does not have.
func (a Attributes) Answer(asked wire.Inquire) (reply wire.Inquire, warning mq.Reason) {
	reply = wire.Inquire{Selectors: asked.Selectors, Answered: true}
	for _, selector := range asked.Selectors {
		value, known := a[selector]
		if !known {
			warning = mq.SelectorNotForType
		}
		if selector < mq.FirstText {
			number, _ := cmp.Or[any](value, -1).(int)
			reply.Ints = append(reply.Ints, int32(number))
			continue
		}
		text := make([]byte, mq.TextLength(selector))
		if words, isText := value.(string); isText {
			mq.Pad(text, words)
		} else {
			for i := range text {
				text[i] = '*'
			}
		}
		reply.Text = append(reply.Text, text...)
	}
	if len(reply.Text) > int(asked.TextLength) {
		warning, reply.Text = mq.CharAttrsTooShort, reply.Text[:asked.TextLength]
	}
	// Client 9.0 leaves room for a spare integer, and reads the text from after it.
	reply.Ints = append(reply.Ints, make([]int32, asked.IntCount)...)[:asked.IntCount]
	reply.IntCount, reply.TextLength = int32(len(reply.Ints)), int32(len(reply.Text))
	return reply, warning
}
