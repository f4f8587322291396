package client

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/tls"
	"errors"
	"fmt"
	"os/user"
	"strings"
	"time"

	"github.com/zmqdr/zmqdr/internal/mq"
	"github.com/zmqdr/zmqdr/internal/mqtls"
	"github.com/zmqdr/zmqdr/internal/protocol/link"
	"github.com/zmqdr/zmqdr/internal/protocol/wire"
)

const maxRounds = 5

// Dial connects and logs in. ctx bounds only that.
func Dial(ctx context.Context, o Options) (*Conn, error) {
	c, err := dial(ctx, o, nil)
	if err == nil {
		c.startWatcher()
	}
	return c, err
}

func dial(ctx context.Context, o Options, like *Likeness) (*Conn, error) {
	o.Timeout, o.Application = cmp.Or(o.Timeout, 30*time.Second), cmp.Or(o.Application, "zmqdr")
	if o.Password != "" && o.TLS == nil && !o.PasswordWithoutTLS {
		return nil, mq.NotAuthorized.Because("the password would go out in the clear; use tls, or allow it with password_without_tls")
	}
	if o.ChannelAsSNI {
		mqtls.NameChannel(o.TLS, o.Channel)
	}
	socket, err := o.OpenSocket(ctx)
	if err != nil {
		return nil, err
	}
	c := &Conn{
		link: link.New(socket, o.Meter, o.Timeout), timeout: o.Timeout,
		header: wire.Header{Framing: wire.Plain, BigEndian: true, Encoding: mq.EncodingBig, CCSID: mq.CCSIDLatin1},
		like:   like, reading: newReading(),
	}
	if like != nil {
		c.header.Encoding, c.header.CCSID = like.Header.Encoding, like.Header.CCSID
	}
	c.broken, c.breakOff = context.WithCancelCause(context.Background())
	defer context.AfterFunc(ctx, c.Cut)()
	if err := c.negotiate(&o); err != nil {
		c.Cut()
		if secure, is := socket.(*tls.Conn); is && mq.ReasonOf(err) == mq.SSLInitializationError {
			err = fmt.Errorf("%w; the handshake settled on %s", err, mqtls.Names(secure.ConnectionState().CipherSuite))
		}
		return nil, fmt.Errorf("start channel %s: %w", o.Channel, err)
	}
	if o.Agreed != nil {
		o.Agreed(c.header, c.agreed)
	}
	if err := o.LogIn(ctx, func() error { return c.logIn(&o) }); err != nil {
		c.endConversation()
		c.Close()
		return nil, fmt.Errorf("connect through channel %s: %w", o.Channel, err)
	}
	c.endsOnFault = o.EndOnConnectionFault
	return c, nil
}

func proposal(o *Options, like *Likeness) wire.Initial {
	id := wire.NewInitial()
	mq.Pad(id.Channel[:], o.Channel)
	mq.Pad(id.Product[:], "MQJM09040500") // whose traffic ours follows
	if like != nil {
		like.lend(&id)
	}
	id.QMgr = mq.NameOf(o.QMgr)
	_, _ = rand.Read(id.Random[:]) // never fails
	if o.Compression != wire.CompressNone {
		wire.Offer(id.MessageCompression[:], o.Compression)
	}
	// We do not know MQ's password protection, so a password needs TLS or a level without it.
	switch {
	case o.TLS != nil:
	case o.Password != "":
		id.LowerLevel(wire.LevelPlainPassword)
	default:
		id.Protection[0], id.Protection[1] = 1, 0
	}
	return id
}

// negotiate proposes, and takes the server's values, until the server has no objection.
func (c *Conn) negotiate(o *Options) error {
	id := proposal(o, c.like)
	for range maxRounds {
		if err := c.link.Control(c.header.With(wire.TypeInitial, wire.FlagWhole|wire.FlagConfirm), &id); err != nil {
			return err
		}
		if err := c.link.Await(o.Timeout); err != nil {
			return fmt.Errorf("no answer: %w", err)
		}
		s, err := c.link.Read()
		if err != nil {
			return err
		}
		var answer wire.Initial
		if s.Type == wire.TypeStatus {
			return statusError(s)
		}
		if _, err := s.Decode(&answer); err != nil {
			return err
		}
		yieldTo(&id, &answer)
		if id.MaxTransmission < wire.MinTransmission || id.Level < wire.LevelOldest {
			return mq.ChannelConfigError.Because("level %d with segments of %d bytes is too little", id.Level, id.MaxTransmission)
		}
		c.header.BigEndian = s.BigEndian
		if id.Sharing > 0 {
			c.header.Framing, c.header.Conversation = wire.Multiplexed, 1
		}
		if s.Flags&wire.FlagError == 0 {
			c.agreed = id
			c.link.Transmission = int(id.MaxTransmission)
			c.link.Compression = id.MessageCompression[0]
			return nil
		}
	}
	return mq.ChannelConfigError.Because("no agreement after %d rounds", maxRounds)
}

// yieldTo changes a proposal to what the server's answer allows.
func yieldTo(id, answer *wire.Initial) {
	id.LowerLevel(answer.Level)
	id.Sharing = min(id.Sharing, answer.Sharing)
	id.MaxTransmission, id.MaxMessage = min(id.MaxTransmission, answer.MaxTransmission), min(id.MaxMessage, answer.MaxMessage)
	id.Heartbeat, id.QMgrID = answer.Heartbeat, answer.QMgrID
	for i := range id.Capabilities {
		id.Capabilities[i] &^= answer.Refused[i]
	}
	if answer.MessageCompression[0] != id.MessageCompression[0] {
		wire.Offer(id.MessageCompression[:], wire.CompressNone)
	}
}

func statusError(s wire.Segment) error {
	var status wire.Status
	if _, err := s.Decode(&status); err != nil {
		return err
	}
	meaning := map[int32]string{
		wire.StatusCipherSpec:        ": its SSLCIPH is another CipherSpec, so name that in tls.cipher_spec",
		wire.StatusPeerName:          ": our certificate does not match its SSLPEER",
		wire.StatusClientCertificate: ": it wants a client certificate",
	}
	return status.Reason().Because("the queue manager ended the channel with status %#x%s", status.Code, meaning[status.Code])
}

func (c *Conn) logIn(o *Options) error {
	name := o.User
	if me, err := user.Current(); err == nil && (name == "" || o.Password != "") {
		name = me.Username
	}
	id := wire.UserID{HasLong: true}
	mq.Pad(id.User[:], strings.ToUpper(name))
	mq.Pad(id.Password[:], "")
	mq.Pad(id.LongUser[:], name)
	if err := c.link.Control(c.header.With(wire.TypeUserID, wire.FlagWhole), &id); err != nil {
		return err
	}
	if o.Password != "" {
		if err := c.link.Control(c.header.With(wire.TypeCredentials, wire.FlagWhole), wire.NewCredentials(o.User, o.Password, c.agreed.Level)); err != nil {
			return err
		}
		if s, err := c.next(0); err != nil || s.Type != wire.TypeStatus {
			return cmp.Or(err, errors.New("the credentials were not answered"))
		}
	}
	connect := wire.NewConnect(o.QMgr, o.Application, &c.agreed)
	connect.Options |= o.ConnectOptions
	if c.like != nil {
		theirs := &c.like.Connect
		connect.ApplName, connect.ApplType = theirs.ApplName, theirs.ApplType
		connect.AccountingToken = theirs.AccountingToken
	}
	if _, err := c.call(wire.TypeConnect, wire.Call{}, connect, connect); err != nil {
		return err
	}
	c.id = connect.ConnectionID
	return c.identify()
}

func (c *Conn) identify() error {
	open := wire.NewOpen(c.asAgreed(wire.NewObject(mq.ObjectQMgr, "", "")), mq.OpenInquire|mq.OpenFailIfQuiescing)
	reply, err := c.call(wire.TypeOpen, wire.Call{Length: wire.PolicyRoom}, open, nil)
	if err != nil {
		return fmt.Errorf("open the queue manager: %w", err)
	}
	c.self = &Queue{conn: c, Handle: reply.Handle}
	selectors := []int32{mq.AttrQMgrName, mq.AttrQMgrIdentifier}
	if c.like != nil {
		selectors = append([]int32{mq.AttrCommandLevel, mq.AttrPlatform, mq.AttrCCSID}, selectors...) // as JMS asks
	}
	numbers, text, err := c.self.Inquire(selectors...)
	if err != nil {
		return err
	}
	if c.like != nil {
		c.platform = numbers[1]
	}
	// MQINQ fills what it does not know with asterisks. A blank id would match every other queue manager's.
	c.QMgr = strings.Trim(mq.Trim(text[:mq.NameLength]), "*")
	c.QMgrID = cmp.Or(strings.Trim(mq.Trim(text[mq.NameLength:]), "*"), c.QMgr)
	if c.QMgrID == "" {
		return errors.New("the queue manager gives neither its name nor its id")
	}
	return nil
}
