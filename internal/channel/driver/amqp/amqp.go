// Package amqp is the driver for AMQP 1.0.
package amqp

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/url"
	"regexp"
	"strings"
	"time"

	"github.com/Azure/go-amqp"

	"github.com/zmqdr/zmqdr/conf"
	"github.com/zmqdr/zmqdr/internal/channel/driver"
	"github.com/zmqdr/zmqdr/internal/mq"
	"github.com/zmqdr/zmqdr/internal/protocol/client"
	"github.com/zmqdr/zmqdr/xmitq"
)

// conn forwards over AMQP 1.0, which has no unit of work: a message
// has arrived once it is accepted, and nothing takes it back.
type conn struct {
	config  *conf.Channel
	address conf.Address
	socket  net.Conn
	broker  *amqp.Conn
	session *amqp.Session
	senders map[string]*amqp.Sender
	flow    *flowWatcher
	dialect dialect

	unchecked []receipt
	inFlight  map[uint64]bool // the bindings of those
	// Since the last Check: how many were accepted, and the first refusal.
	acceptedCount int
	refused       error
	// accepted holds what a refused batch did deliver, so that its retry does not repeat that.
	accepted map[[16]byte]bool
	inUnit   [][16]byte
}

type receipt struct {
	amqp.SendReceipt
	token [16]byte
	queue string
}

// Dial is a [driver.Dial].
func Dial(ctx context.Context, config *conf.Channel, to client.Options, _ driver.Sender) (driver.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, config.Timeout)
	defer cancel()
	socket, err := to.OpenSocket(ctx)
	if err != nil {
		return nil, err
	}
	d := &conn{
		config: config, address: conf.Address(to.Address), socket: socket, flow: &flowWatcher{Conn: socket},
		accepted: map[[16]byte]bool{}, inFlight: map[uint64]bool{},
	}
	if secure, is := socket.(*tls.Conn); is {
		d.socket = secure.NetConn() // closing the other one would first write to it
	}
	defer context.AfterFunc(ctx, d.Cut)()
	err = to.LogIn(ctx, func() (err error) {
		d.broker, err = amqp.NewConn(ctx, d.flow, optionsFor(config, to))
		if err != nil && strings.Contains(err.Error(), "auth failed with code 0x1") { // the library has no type for it
			return mq.NotAuthorized.Because("%w", err)
		}
		return err
	})
	if err != nil {
		d.Cut()
		return nil, fmt.Errorf("connect with AMQP: %w", err)
	}
	isRabbit := d.broker.Properties()["product"] == "RabbitMQ"
	d.dialect = dialect{rabbit: isRabbit, textAsData: config.AMQPText == "data" || config.AMQPText == "auto" && isRabbit}
	if err := d.beginSession(); err != nil {
		d.Close()
		return nil, err
	}
	return d, nil
}

// beginSession starts afresh, with no links.
func (d *conn) beginSession() (err error) {
	ctx, cancel := d.deadline()
	defer cancel()
	d.senders = map[string]*amqp.Sender{}
	if d.session, err = d.broker.NewSession(ctx, nil); err != nil {
		return fmt.Errorf("begin an AMQP session: %w", err)
	}
	return nil
}

func optionsFor(config *conf.Channel, to client.Options) *amqp.ConnOptions {
	options := &amqp.ConnOptions{IdleTimeout: config.Timeout, WriteTimeout: config.Timeout, SASLType: amqp.SASLTypeAnonymous()}
	if config.AMQPVHost != "" {
		options.HostName = "vhost:" + config.AMQPVHost // RabbitMQ's convention
	}
	if to.User != "" {
		options.SASLType = amqp.SASLTypePlain(to.User, to.Password)
	} else if to.TLS != nil && len(to.TLS.Certificates) > 0 {
		options.SASLType = amqp.SASLTypeExternal("")
	}
	return options
}

func (d *conn) Identity() driver.Identity { return driver.Identity{Address: d.address} }
func (d *conn) Broken() <-chan struct{}   { return d.broker.Done() }
func (d *conn) Cut()                      { _ = d.socket.Close() }

func (d *conn) Err() error {
	return cmp.Or(d.broker.Err(), errors.New("the broker closed the connection"))
}

func (d *conn) Close() {
	d.Cut()
	_ = d.broker.Close() // it reports the cut
}

// Ping has nothing to send: the broker must send heartbeats, and the idle timeout notices their absence.
// It refuses while the broker takes no messages at all.
func (d *conn) Ping() error {
	if d.broker.Err() == nil && d.flow.isShut.Load() {
		return notNow.Because("%w, as RabbitMQ does during a memory or disk alarm", driver.ErrShut)
	}
	return d.broker.Err()
}

var (
	// rabbitAddress matches the addresses of RabbitMQ in which a slash in the queue's name would
	// start a part too many.
	rabbitAddress = regexp.MustCompile(`^/(queues|exchanges/[^/]+)/\{queue\}$`)
	// needsEncoding also matches a percent sign and the two digits after it, if it has them.
	needsEncoding = regexp.MustCompile(`/|%([0-9A-Fa-f]{2})?`)
)

// linkAddress percent-encodes a name for RabbitMQ. What the routing file has already encoded stays
// as it is.
func (d *conn) linkAddress(queue string) string {
	if rabbitAddress.MatchString(d.config.AMQPAddress) {
		queue = needsEncoding.ReplaceAllStringFunc(queue, func(part string) string {
			if len(part) > 1 {
				return part
			}
			return url.PathEscape(part)
		})
	}
	return strings.ReplaceAll(d.config.AMQPAddress, "{queue}", queue)
}

func (d *conn) deadline() (context.Context, context.CancelFunc) {
	return context.WithTimeout(context.Background(), d.config.Timeout)
}

func (d *conn) Open(to xmitq.Address) error {
	if err := d.Ping(); err != nil || d.senders[to.Queue] != nil {
		return err
	}
	if len(d.senders) >= driver.MostOpen {
		if err := d.closeLinks(); err != nil {
			return err
		}
	}
	ctx, cancel := d.deadline()
	defer cancel()
	// Without the capability, IBM MQ takes the address for a topic and drops what nobody subscribes to.
	sender, err := d.session.NewSender(ctx, d.linkAddress(to.Queue), &amqp.SenderOptions{
		SettlementMode: amqp.SenderSettleModeUnsettled.Ptr(), TargetCapabilities: []string{"queue"},
	})
	// RabbitMQ ends the whole session for a link that it forbids, and before 4.2 for a missing queue.
	if ended, is := errors.AsType[*amqp.SessionError](err); is && ended.RemoteErr != nil {
		if err := d.beginSession(); err != nil {
			return err
		}
		return refusalFor(ended.RemoteErr).Because("%v", ended.RemoteErr)
	}
	if err != nil {
		return d.refusal(to.Queue, err)
	}
	d.senders[to.Queue] = sender
	return nil
}

// closeLinks first collects the outcomes, which a link that is closed would never give.
func (d *conn) closeLinks() error {
	if err := d.collect(); err != nil {
		return err
	}
	ctx, cancel := d.deadline()
	defer cancel()
	if err := d.session.Close(ctx); err != nil {
		return fmt.Errorf("end an AMQP session: %w", err)
	}
	return d.beginSession()
}

func (d *conn) IsOpen(to xmitq.Address) bool { return d.senders[to.Queue] != nil }

// refusal makes one of the failure of a link. Any other error ends the connection.
func (d *conn) refusal(queue string, err error) error {
	_, sessionEnded := errors.AsType[*amqp.SessionError](err)
	_, connectionEnded := errors.AsType[*amqp.ConnError](err)
	_, detached := errors.AsType[*amqp.LinkError](err)
	remote, explained := errors.AsType[*amqp.Error](err)
	if sessionEnded || connectionEnded || !detached && !explained {
		return err
	}
	if detached {
		delete(d.senders, queue)
	}
	return refusalFor(remote).Because("%w", err)
}

var (
	notNow = driver.Refusal{Fault: driver.Destination}
	// refusals has the conditions that say more than notNow.
	refusals = map[amqp.ErrCond]driver.Refusal{
		amqp.ErrCondUnauthorizedAccess:    {Fault: driver.Destination, Reason: mq.NotAuthorized},
		amqp.ErrCondResourceLimitExceeded: {Fault: driver.Destination, Reason: mq.QFull},
		amqp.ErrCondNotFound:              {Fault: driver.NoDestination, Reason: mq.UnknownObjectName},
		amqp.ErrCondResourceDeleted:       {Fault: driver.NoDestination, Reason: mq.QDeleted},
		amqp.ErrCondMessageSizeExceeded:   {Fault: driver.Message, Reason: mq.MsgTooBigForQ},
		amqp.ErrCondDecodeError:           {Fault: driver.Message, Reason: mq.FormatError},
		amqp.ErrCondInvalidField:          {Fault: driver.Message, Reason: mq.MDError},
	}
)

func refusalFor(e *amqp.Error) driver.Refusal {
	if e == nil {
		return notNow
	}
	return cmp.Or(refusals[e.Condition], notNow)
}

// Put sends a bound message only once the one before it is accepted. Nothing takes a message back,
// so that alone keeps their order through a refusal.
func (d *conn) Put(m *xmitq.Message, wait bool) error {
	d.inUnit = append(d.inUnit, m.Token())
	if d.accepted[m.Token()] {
		return nil
	}
	if d.inFlight[m.Binding] {
		if err := d.collect(); err != nil {
			return err
		}
	}
	if err := d.Open(m.Address); err != nil || d.refused != nil {
		return cmp.Or(err, d.refused)
	}
	err := driver.OpenAs(m, driver.FormIn(d.config), func(descriptor mq.Descriptor, stored io.Reader, size int) error {
		body := make([]byte, size)
		if _, err := io.ReadFull(stored, body); err != nil {
			return err
		}
		return d.send(m, descriptor, body)
	})
	if err == nil && wait {
		_, err = d.Check()
	}
	return err
}

func (d *conn) send(m *xmitq.Message, descriptor mq.Descriptor, body []byte) error {
	sender := d.senders[m.Address.Queue]
	message, err := d.dialect.message(descriptor, body, sender.Address())
	if err != nil {
		return err
	}
	// While the broker's window is shut, the library waits past any deadline.
	defer time.AfterFunc(d.config.Timeout, d.Cut).Stop()
	sent, err := sender.SendWithReceipt(context.Background(), message, nil)
	if err != nil {
		return d.refusal(m.Address.Queue, err)
	}
	d.unchecked = append(d.unchecked, receipt{sent, m.Token(), m.Address.Queue})
	d.inFlight[m.Binding] = m.Binding != 0
	return nil
}

// collect waits for the outcome of all that was sent. An error ends the connection. It takes only
// "accepted" for success: a released message was not delivered, though plain Send would say so.
func (d *conn) collect() error {
	ctx, cancel := d.deadline()
	defer cancel()
	receipts := d.unchecked
	d.unchecked = nil
	clear(d.inFlight)
	for _, receipt := range receipts {
		state, err := receipt.Wait(ctx)
		switch state := state.(type) {
		case *amqp.StateAccepted:
			d.acceptedCount++
			d.accepted[receipt.token] = true
		case *amqp.StateRejected:
			err = refusalFor(state.Error).Because("the broker rejected a message: %v", state.Error)
		default:
			if err == nil {
				err = notNow.Because("the broker did not take a message: %T", state)
			} else if err = d.refusal(receipt.queue, err); !driver.IsRefusal(err) {
				return err
			}
		}
		d.refused = cmp.Or(d.refused, err)
	}
	return nil
}

func (d *conn) Check() (accepted int, err error) {
	if err := d.collect(); err != nil {
		return 0, err
	}
	accepted, err = d.acceptedCount, d.refused
	d.acceptedCount, d.refused = 0, nil
	return accepted, err
}

func (d *conn) Commit() error {
	for _, token := range d.inUnit {
		delete(d.accepted, token)
	}
	d.inUnit = d.inUnit[:0]
	return nil
}

func (d *conn) Backout() error {
	d.inUnit = d.inUnit[:0]
	if _, err := d.Check(); !driver.IsRefusal(err) {
		return err
	}
	return nil
}
