package gateway

import (
	"cmp"
	"strings"
	"time"

	"github.com/zmqdr/zmqdr/internal/mq"
	"github.com/zmqdr/zmqdr/internal/protocol/wire"
)

// identity is set by MQCONN, and does not change while the conversation is in Gateway.conversations.
type identity struct {
	id          mq.ID
	family      mq.ID // shared by a JMS connection and its sessions, and kept when they reconnect
	application string
	user        string // under users, or ""
	movable     bool   // the application reconnects by itself, to any queue manager
	since       time.Time
	context     mq.Identity // the default for its messages
	origin      mq.Origin
}

func (c *conversation) isConnected() bool { return c.id != mq.ID{} }

func (c *conversation) takeCredentials(segment wire.Segment) error {
	var credentials wire.Credentials
	if _, err := segment.Decode(&credentials); err != nil {
		return err
	}
	if !c.isConnected() {
		c.login = login{string(credentials.User), string(credentials.Password)}
	}
	// They are judged at MQCONN, whose reply can carry 2035.
	return c.link.Control(segment.With(wire.TypeStatus, wire.FlagAccepted), nil)
}

func (c *conversation) connect(r *request) error {
	var request wire.Connect
	if err := c.decode(r, &request, mq.UnexpectedError); err != nil {
		return err
	}
	if c.isConnected() {
		r.warning = mq.AlreadyConnected
		return nil
	}
	c.application = mq.Trim(request.ApplName[:])
	c.link.SetName(c.application)
	if userID := c.userID.Load(); c.login.user == "" {
		c.login = login{cmp.Or(mq.Trim(userID.LongUser[:]), mq.Trim(userID.User[:])), mq.Trim(userID.Password[:])}
	}
	if name := request.QMgr.String(); name != "" && name[0] != '*' && name != c.qmgr {
		return mq.QMgrNameError.Because("the application asked for %q and this is %q; use that name, or serve with --qmgr", name, c.qmgr)
	}
	user, err := c.authenticate(c.Table().File.Users)
	if err != nil {
		return err
	}
	if err := c.register(&request, user); err != nil {
		return err
	}
	c.connected()
	request.Accept(c.id, c.family)
	return nil
}

func (c *conversation) register(request *wire.Connect, user string) error {
	who := identity{
		id: c.ids.connectionID(), application: c.application, user: user, since: time.Now(),
		movable: request.Options&mq.ConnectReconnect != 0,
		context: mq.Identity{AccountingToken: request.AccountingToken},
		origin:  mq.Origin{ApplType: request.ApplType, ApplName: request.ApplName},
	}
	mq.Pad(who.context.User[:], cmp.Or(user, strings.TrimSpace(c.login.user)))
	mq.Pad(who.context.ApplData[:], "")
	mq.Pad(who.origin.ApplData[:], "")
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.quiescing.Load() {
		return mq.QMgrNotAvailable.Because("the gateway is quiescing")
	}
	who.family = cmp.Or(request.Family(), who.id)
	c.identity, c.conversations[who.id] = who, c
	return nil
}

// disconnect commits, as MQDISC does.
func (c *conversation) disconnect(r *request) error {
	err := c.commit()
	if reason := mq.ReasonOf(err); reason != mq.OK {
		c.refused(err, "call", "MQDISC")
		r.warning, err = reason, nil
	}
	c.release()
	return err
}

// release backs out and lets go of all that the conversation holds.
func (c *conversation) release() {
	c.atHome.close()
	c.backOut()
	for _, h := range c.handles {
		c.closeHandle(h, 0)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.conversations, c.id)
	c.identity, c.login = identity{application: c.application}, login{}
}
