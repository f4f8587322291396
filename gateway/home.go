package gateway

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/zmqdr/zmqdr/conf"
	"github.com/zmqdr/zmqdr/internal/lockout"
	"github.com/zmqdr/zmqdr/internal/mq"
	"github.com/zmqdr/zmqdr/internal/protocol/client"
	"github.com/zmqdr/zmqdr/internal/protocol/wire"
)

// homeConnection is a conversation's own connection to the home queue manager, made when it is first needed.
type homeConnection struct {
	conn    *client.Conn
	release func() bool
}

func (h *homeConnection) close() {
	if h.conn != nil {
		h.conn.Leave()
		h.release()
		h.conn = nil
	}
}

// homeHandle is opened again after a break, unless it made a temporary queue, which is gone by then.
type homeHandle struct {
	conn   *client.Conn
	queue  *client.Queue
	object wire.Object
}

// dialHome logs in as the application if it gave a password, and otherwise as the file says.
func (g *Gateway) dialHome(ctx context.Context, home *conf.Home, application string, as login) (conn *client.Conn, failure error) {
	addresses, account := home.Channel.Conname, (*lockout.Account)(nil)
	if as.password == "" {
		account = g.home.accounts.For(&home.Channel)
		addresses = account.Order(addresses)
	}
	for _, address := range addresses {
		if err := account.Barred(address); err != nil {
			failure = fmt.Errorf("home queue manager at %w", err)
			continue
		}
		options, err := client.OptionsFor(&home.Channel, address)
		options.Network = g.dial
		if options.Application, options.Meter, options.Account = application, g.home.meter, account; as.password != "" {
			options.User, options.Password = as.user, as.password
		}
		if err == nil {
			if conn, err = client.Dial(ctx, options); err == nil {
				g.rememberAboutHome(homeNameNote, conn.QMgr)
				return conn, nil
			}
		}
		if failure = fmt.Errorf("home queue manager at %s: %w", address, err); mq.ReasonOf(err) == mq.NotAuthorized {
			break
		}
	}
	return nil, failure
}

// unreachable avoids 2009 and 2059, by which an application would give up its connection and its routed puts with it.
func unreachable(err error) error {
	if mq.ReasonOf(err) == mq.NotAuthorized {
		return err
	}
	return mq.ResourceProblem.Because("the home queue manager cannot be reached: %s", err.Error())
}

// fromHome turns a broken home connection into a reason code. unsure says that the call may have taken effect.
func fromHome(err error, unsure bool) error {
	switch {
	case err == nil || mq.ReasonOf(err) != mq.OK && mq.ReasonOf(err).Fault() != mq.ConnectionFault:
		return err
	case unsure:
		return mq.CallInterrupted.Because("the home queue manager did not answer: %s", err.Error())
	}
	return unreachable(err)
}

func (c *conversation) doomHomeWork() {
	if c.work.kinds&homeWork != 0 {
		c.work.doomed = cmp.Or(c.work.doomed, errors.New("the connection to the home queue manager broke during the unit of work"))
	}
}

func (c *conversation) homeConn() (*client.Conn, error) {
	if conn := c.atHome.conn; conn != nil && conn.Err() == nil {
		return conn, nil
	}
	home := c.Table().File.Home
	if home == nil {
		return nil, mq.QDeleted.Because("the home queue manager left the routing file")
	}
	c.doomHomeWork()
	conn, err := c.dialHome(c.ctx, home, c.application, c.login)
	if err != nil {
		return nil, unreachable(err)
	}
	c.atHome.close()
	c.atHome = homeConnection{conn, context.AfterFunc(c.ctx, conn.Cut)}
	return conn, nil
}

func (c *conversation) openAtHome(h *handle, object *wire.Object) error {
	home := &homeHandle{object: wire.NewObject(mq.ObjectQueue, h.resolved.Name, h.qmgr)}
	home.object.DynamicName = object.DynamicName
	if err := c.reachHome(home, h.options); err != nil {
		return err
	}
	if made := home.queue.Object.Name; made.String() != h.resolved.Name {
		h.name, h.resolved.Name = made.String(), made.String()
		object.Name, object.QMgr, home.object.Name = made, mq.NameOf(home.conn.QMgr), made
	}
	if h.home = home; h.resolved.Remote != nil {
		h.resolved.Put = true // the routed queue is inactive, and so are its attributes
	}
	return nil
}

func (c *conversation) reachHome(h *homeHandle, options int32) error {
	conn, err := c.homeConn()
	if err != nil || h.conn == conn {
		return err
	}
	queue, err := conn.OpenObject(h.object, options)
	if err == nil {
		h.conn, h.queue = conn, queue
	}
	return fromHome(err, false)
}

func (c *conversation) putAtHome(r *request, h *handle, request *wire.Put) (err error) {
	syncpoint := request.Options.Options&mq.PutSyncpoint != 0
	if err := c.reachHome(h.home, h.options); err != nil {
		return err
	}
	if syncpoint {
		if err := c.enlist(h, homePuts); err != nil {
			return err
		}
	}
	put := client.NewPut(request.Descriptor, request.Options.Options&^mq.PutAsyncResponse|mq.PutSyncResponse, int(request.Length))
	if from := c.handles[request.Options.Context]; from != nil && from.home != nil {
		put.Options.Context = from.home.queue.Handle
	}
	put.Descriptor.CCSID = cmp.Or(put.Descriptor.CCSID, int32(c.agreed.CCSID))
	if put.Descriptor.ReplyToQMgr.String() == c.qmgr {
		put.Descriptor.ReplyToQMgr = mq.NameOf("")
	}
	if r.warning, err = h.home.queue.Put(put, &r.data); err != nil {
		return fromHome(err, !syncpoint)
	}
	if syncpoint {
		c.work.kinds |= homePuts
	}
	returnOutputs(&request.Descriptor, &put.Descriptor)
	request.Options.Known, request.Options.ResolvedQueue, request.Options.ResolvedQMgr = 1, put.Options.ResolvedQueue, put.Options.ResolvedQMgr
	return nil
}

func (c *conversation) getAtHome(h *handle, w wanted) (*got, error) {
	if err := c.reachHome(h.home, h.options); err != nil {
		return nil, err
	}
	if w.Options&(mq.GetSyncpoint|mq.GetSyncpointIfPersistent) != 0 {
		if err := c.enlist(h, homeGets); err != nil {
			return nil, err
		}
	}
	if w.Options&mq.GetBrowseFirst != 0 {
		w.Options &^= mq.GetBrowseNext // a demand sets both
	}
	m, err := h.home.queue.Get(w)
	if err != nil {
		return nil, fromHome(err, w.Options&(mq.GetSyncpoint|mq.GetBrowse) == 0)
	}
	underSyncpoint := w.Options&mq.GetSyncpoint != 0 || w.Options&mq.GetSyncpointIfPersistent != 0 && m.Descriptor.Persistence == mq.Persistent
	if underSyncpoint && m.Warning != mq.TruncatedMsgFailed {
		c.work.kinds |= homeGets
	}
	return &got{Message: *m}, nil
}

func (c *conversation) inquireAtHome(h *handle, asked wire.Inquire, reply *wire.Inquire) error {
	if err := c.reachHome(h.home, h.options); err != nil {
		return err
	}
	answer, err := h.home.queue.InquireAs(asked)
	if err == nil {
		*reply = answer
	}
	return fromHome(err, false)
}

func (c *conversation) commitAtHome() error {
	if c.work.kinds&homeWork == 0 {
		return nil
	}
	return fromHome(c.atHome.conn.Commit(), true)
}
