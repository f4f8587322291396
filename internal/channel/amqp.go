package channel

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

	"github.com/Azure/go-amqp"

	"github.com/zmqdr/zmqdr/conf"
	"github.com/zmqdr/zmqdr/internal/mq"
	"github.com/zmqdr/zmqdr/internal/mqtls"
	"github.com/zmqdr/zmqdr/xmitq"
)

// amqpDriver forwards over AMQP 1.0, which has no unit of work: a message
// has arrived once it is accepted, and nothing takes it back.
type amqpDriver struct {
	config     *conf.Channel
	address    conf.Address
	socket     net.Conn
	conn       *amqp.Conn
	session    *amqp.Session
	senders    map[string]*amqp.Sender
	textAsData bool

	unchecked []amqpReceipt
	// accepted holds what a refused batch did deliver, so that its retry does not repeat that.
	accepted map[[16]byte]bool
	inUnit   [][16]byte
}

type amqpReceipt struct {
	amqp.SendReceipt
	token [16]byte
	queue string
}

func (by dialer) dialAMQP(ctx context.Context, config *conf.Channel, address conf.Address) (*amqpDriver, error) {
	options, secure, err := amqpOptions(config, address)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, config.Timeout)
	defer cancel()
	d := &amqpDriver{config: config, address: address, accepted: map[[16]byte]bool{}}
	open := func() (net.Conn, error) { return by.network.Open(ctx, string(address)) }
	if d.socket, err = open(); err != nil {
		return nil, mq.HostNotAvailable.Because("%w", err)
	}
	defer context.AfterFunc(ctx, d.Cut)()
	transport := d.socket
	if secure != nil {
		if transport, err = mqtls.Client(ctx, d.socket, secure, open); err != nil {
			return nil, mq.SSLInitializationError.Because("%w", err)
		}
	}
	err = by.account.Try(ctx, address, func() (err error) {
		d.conn, err = amqp.NewConn(ctx, transport, options)
		if err != nil && strings.Contains(err.Error(), "auth failed with code 0x1") { // the library has no type for it
			return mq.NotAuthorized.Because("%w", err)
		}
		return err
	})
	if err != nil {
		d.Cut()
		return nil, fmt.Errorf("connect with AMQP: %w", err)
	}
	d.textAsData = config.AMQPText == "data" || config.AMQPText == "auto" && d.conn.Properties()["product"] == "RabbitMQ"
	if err := d.beginSession(); err != nil {
		d.Close()
		return nil, err
	}
	return d, nil
}

// beginSession starts afresh, with no links.
func (d *amqpDriver) beginSession() (err error) {
	ctx, cancel := d.deadline()
	defer cancel()
	d.senders = map[string]*amqp.Sender{}
	if d.session, err = d.conn.NewSession(ctx, nil); err != nil {
		return fmt.Errorf("begin an AMQP session: %w", err)
	}
	return nil
}

func amqpOptions(config *conf.Channel, address conf.Address) (options *amqp.ConnOptions, secure *tls.Config, err error) {
	host, _, _ := net.SplitHostPort(string(address))
	options = &amqp.ConnOptions{IdleTimeout: config.Timeout, WriteTimeout: config.Timeout, SASLType: amqp.SASLTypeAnonymous()}
	if config.AMQPVHost != "" {
		options.HostName = "vhost:" + config.AMQPVHost // RabbitMQ's convention
	}
	if config.TLS != nil {
		if secure, err = config.TLS.Load(); err != nil {
			return nil, nil, err
		}
		if secure.ServerName = cmp.Or(secure.ServerName, host); len(secure.Certificates) > 0 {
			options.SASLType = amqp.SASLTypeExternal("")
		}
	}
	password, err := config.Password()
	if config.User != "" {
		options.SASLType = amqp.SASLTypePlain(config.User, password)
	}
	return options, secure, err
}

func (d *amqpDriver) Identity() identity      { return identity{Address: d.address} }
func (d *amqpDriver) Broken() <-chan struct{} { return d.conn.Done() }
func (d *amqpDriver) Cut()                    { _ = d.socket.Close() }

func (d *amqpDriver) Err() error {
	return cmp.Or(d.conn.Err(), errors.New("the broker closed the connection"))
}

func (d *amqpDriver) Close() {
	d.Cut()
	_ = d.conn.Close() // it reports the cut
}

// Ping has nothing to send: the broker must send heartbeats, and the idle timeout notices their absence.
func (d *amqpDriver) Ping() error { return d.conn.Err() }

var (
	// rabbitAddress matches the addresses of RabbitMQ in which a slash in the queue's name would start a part too many.
	rabbitAddress = regexp.MustCompile(`^/(queues|exchanges/[^/]+)/\{queue\}$`)
	// needsEncoding also matches a percent sign and the two digits after it, if it has them.
	needsEncoding = regexp.MustCompile(`/|%([0-9A-Fa-f]{2})?`)
)

// linkAddress percent-encodes a name for RabbitMQ. What the routing file has already encoded stays as it is.
func (d *amqpDriver) linkAddress(queue string) string {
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

func (d *amqpDriver) deadline() (context.Context, context.CancelFunc) {
	return context.WithTimeout(context.Background(), d.config.Timeout)
}

func (d *amqpDriver) Open(to xmitq.Address) error {
	if d.senders[to.Queue] != nil {
		return nil
	}
	ctx, cancel := d.deadline()
	defer cancel()
	// Without the capability, IBM MQ takes the address for a topic and drops what nobody subscribes to.
	sender, err := d.session.NewSender(ctx, d.linkAddress(to.Queue), &amqp.SenderOptions{
		SettlementMode: amqp.SenderSettleModeUnsettled.Ptr(), TargetCapabilities: []string{"queue"},
	})
	// RabbitMQ ends the whole session for a link that it forbids, and before 4.2 for a missing queue.
	if ended, is := errors.AsType[*amqp.SessionError](err); is && ended.RemoteErr != nil {
		return cmp.Or(d.beginSession(), reasonFor(ended.RemoteErr, mq.ResourceProblem).Because("%v", ended.RemoteErr))
	}
	if err != nil {
		return d.refusal(to.Queue, err)
	}
	d.senders[to.Queue] = sender
	return nil
}

func (d *amqpDriver) IsOpen(to xmitq.Address) bool { return d.senders[to.Queue] != nil }

// Try can only open, since nothing takes a message back. That is no experiment, so no refusal here has an unclear reason.
func (d *amqpDriver) Try(to xmitq.Address, _ int32) error { return d.Open(to) }

// refusal gives a reason code to the failure of one link. Any other error ends the connection.
func (d *amqpDriver) refusal(queue string, err error) error {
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
	return reasonFor(remote, mq.ResourceProblem).Because("%w", err)
}

func reasonFor(e *amqp.Error, otherwise mq.Reason) mq.Reason {
	if e == nil {
		return otherwise
	}
	return cmp.Or(map[amqp.ErrCond]mq.Reason{
		amqp.ErrCondNotFound: mq.UnknownObjectName, amqp.ErrCondResourceDeleted: mq.QDeleted,
		amqp.ErrCondUnauthorizedAccess: mq.NotAuthorized, amqp.ErrCondResourceLimitExceeded: mq.QFull,
		amqp.ErrCondMessageSizeExceeded: mq.MsgTooBigForQ, amqp.ErrCondDecodeError: mq.FormatError, amqp.ErrCondInvalidField: mq.MDError,
	}[e.Condition], otherwise)
}

func (d *amqpDriver) Put(m *xmitq.Message, wait bool) error {
	if d.inUnit = append(d.inUnit, m.Token()); d.accepted[m.Token()] {
		return nil
	}
	if err := d.Open(m.Address); err != nil {
		return err
	}
	stored, body := m.Open(), make([]byte, m.Size)
	defer stored.Close()
	if _, err := io.ReadFull(stored, body); err != nil {
		return err
	}
	message, err := amqpMessage(m.Descriptor, body, d.senders[m.Address.Queue].Address(), d.textAsData)
	if err != nil {
		return err
	}
	ctx, cancel := d.deadline()
	defer cancel()
	receipt, err := d.senders[m.Address.Queue].SendWithReceipt(ctx, message, nil)
	if err != nil {
		return d.refusal(m.Address.Queue, err)
	}
	if d.unchecked = append(d.unchecked, amqpReceipt{receipt, m.Token(), m.Address.Queue}); wait {
		_, err = d.Check()
	}
	return err
}

// Check takes only "accepted" for success. A released message was not delivered, though plain Send would say so.
func (d *amqpDriver) Check() (accepted int, refusal error) {
	ctx, cancel := d.deadline()
	defer cancel()
	receipts := d.unchecked
	d.unchecked = nil
	for _, receipt := range receipts {
		state, err := receipt.Wait(ctx)
		switch state := state.(type) {
		case *amqp.StateAccepted:
			accepted, d.accepted[receipt.token] = accepted+1, true
		case *amqp.StateRejected:
			err = reasonFor(state.Error, mq.QFull).Because("the broker rejected a message: %v", state.Error)
		default:
			if err == nil {
				err = mq.PutInhibited.Because("the broker did not take a message: %T", state)
			} else if err = d.refusal(receipt.queue, err); mq.ReasonOf(err) == mq.OK {
				return accepted, err
			}
		}
		refusal = cmp.Or(refusal, err)
	}
	return accepted, refusal
}

func (d *amqpDriver) Commit() error {
	for _, token := range d.inUnit {
		delete(d.accepted, token)
	}
	d.inUnit = d.inUnit[:0]
	return nil
}

func (d *amqpDriver) Backout() error {
	d.inUnit = d.inUnit[:0]
	if _, err := d.Check(); mq.ReasonOf(err) == mq.OK {
		return err
	}
	return nil
}
