package gateway

import (
	"github.com/zmqdr/zmqdr/internal/field"
	"github.com/zmqdr/zmqdr/internal/mq"
	"github.com/zmqdr/zmqdr/internal/protocol/wire"
)

// spi serves the private calls that IBM's Java clients make beside the MQI.
func (c *conversation) spi(r *request) (err error) {
	var call wire.SPI
	if err := c.decode(r, &call, mq.UnexpectedError); err != nil {
		return err
	}
	var answer field.Record = &wire.Raw{}
	switch format := r.header.Format(); call.Verb {
	case wire.VerbQuery:
		answer = &wire.KnownVerbs
	case wire.VerbReserve:
		answer = c.ids.reserve()
	case wire.VerbNotify:
		var interruption wire.Interruption
		if _, err = field.Decode(call.Own.Content, format, &interruption); err == nil {
			err = c.interruptGet(&interruption)
		}
	case wire.VerbOpen:
		open := &wire.SPIOpen{}
		if _, err := field.Decode(call.Own.Content, format, open); err != nil {
			return mq.UnexpectedError.Because("%w", err)
		}
		open.Defaults, err = c.openHandle(r, &open.Object, open.Options)
		open.Protection.Offset, open.Protection.Length, answer = 0, 0, open
	case wire.VerbPut:
		return mq.FunctionNotSupported.Because("the gateway cannot honour a delivery delay")
	case wire.VerbSubscribe:
		return mq.FunctionNotSupported.Because("the gateway has no publish/subscribe")
	default:
		return mq.FunctionNotSupported.Because("the gateway does not know SPI verb %d", call.Verb)
	}
	call.Answer(field.Append(nil, r.header.Format(), answer))
	return err
}

// interruptGet is how JMS closes a consumer that is blocked in receive.
func (c *conversation) interruptGet(i *wire.Interruption) error {
	if i.Reason == mq.OK {
		return mq.OptionsError.Because("an interruption needs a reason code")
	}
	c.mu.Lock()
	other := c.conversations[i.Connection]
	c.mu.Unlock()
	switch other {
	case c:
		return c.interruptWaits(i.Reason)
	case nil:
		return mq.HconnError.Because("the connection to interrupt has gone")
	}
	select {
	case other.interrupt <- i.Reason:
	default:
	}
	return nil
}
