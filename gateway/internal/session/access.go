package session

import (
	"errors"
	"maps"
	"slices"

	"github.com/zmqdr/zmqdr/conf"
	"github.com/zmqdr/zmqdr/gateway/internal/auth"
	"github.com/zmqdr/zmqdr/gateway/internal/mqi"
	"github.com/zmqdr/zmqdr/gateway/internal/relay"
	"github.com/zmqdr/zmqdr/gateway/internal/resolve"
	"github.com/zmqdr/zmqdr/internal/mq"
	"github.com/zmqdr/zmqdr/internal/protocol/wire"
)

// access is who the application is, and what it was allowed under one routing file, so that
// another can withdraw that.
type access struct {
	shared *Shared
	claim  auth.Claim
	user   string // who it has proved to be, or ""

	checked    *conf.File // nil until it has connected
	wasLimited bool
	atHome     map[string]int32 // the options with which each name has been opened there
}

func (a *access) rights() auth.Rights { return auth.RightsOf(a.shared.Site.File(), a.user) }

// grant records that a file lets the user connect.
func (a *access) grant(file *conf.File, user string) {
	a.checked, a.user = file, user
	a.wasLimited = auth.RightsOf(file, user).IsLimited()
}

func (a *access) isStale() bool { return a.checked != nil && a.checked != a.shared.Site.File() }

// renew says why a file does not allow the login, or a handle that is open at home.
func (a *access) renew(file *conf.File, atHome *relay.Handles) error {
	if a.user == "" && file.Home.VerifiesLogins() {
		return mq.NotAuthorized.Because("home has not verified its login")
	}
	if err := a.claim.Allowed(file, a.user); err != nil {
		return err
	}
	rights := auth.RightsOf(file, a.user)
	if atHome.Len() > 0 && !a.wasLimited && rights.IsLimited() {
		return rights.Unchecked("what it has open at home")
	}
	for _, h := range atHome.Shown() {
		if err := rights.Open(h.Queue, a.atHome[h.Queue]); err != nil {
			return err
		}
	}
	a.grant(file, a.user)
	return nil
}

// recheck follows a reload. It closes each handle here whose right has gone. If the user's login
// has, or a right that a handle at home uses, it ends the connection.
func (s *Session) recheck() error {
	if !s.access.isStale() {
		return nil
	}
	if err := s.access.renew(s.site.File(), s.relay.Handles); err != nil {
		s.client.Refused(err, "user", s.access.user)
		return errors.New("the routing file no longer allows the connection")
	}
	for id, h := range s.handles.byID {
		o := h.Object()
		if err := s.access.rights().Open(o.Granted, o.Options); err != nil && o.Granted != "" {
			s.client.Refused(err, "user", s.access.user, "object", o.Name)
			s.reader.Fail(id, err)
			s.handles.revoke(h, err)
		}
	}
	return nil
}

func (a *access) checkOpenAtHome(asked *wire.Object, o *mqi.Object) error {
	name, _ := a.shared.Home.Name()
	checked := *asked
	checked.QMgr = mq.NameOf(o.QMgr)
	return a.rights().OpenAtHome(&checked, o.Options, name)
}

// noteOpenAtHome keeps no more names than a connection can have handles.
func (a *access) noteOpenAtHome(name string, options int32, atHome *relay.Handles) {
	if a.atHome == nil {
		a.atHome = map[string]int32{}
	} else if len(a.atHome) > a.checked.Limits.Handles {
		open := atHome.Shown()
		maps.DeleteFunc(a.atHome, func(name string, _ int32) bool {
			return !slices.ContainsFunc(open, func(h mqi.Shown) bool { return h.Queue == name })
		})
	}
	a.atHome[name] |= options
}

// checkReports keeps a user with a queues list from reaching others at home through a message.
func (a *access) checkReports(d mq.Descriptor, atHome bool) error {
	if d.ReplyToQMgr.String() == a.shared.Site.QMgr {
		d.ReplyToQMgr = mq.NameOf("")
	}
	home, _ := a.shared.Home.Name()
	return a.rights().Put(&d, atHome, home)
}

// checkBorrowedLogin refuses a message whose report could go home, if the application may not use
// the gateway's login there. Reports travel under that login, and can carry the message's data.
func (a *access) checkBorrowedLogin(o *mqi.Object, d *mq.Descriptor) error {
	home, reports := o.Table.File.Home, d.Report&auth.OwnReports
	if o.Resolved.Remote != nil {
		reports &^= mq.ReportArrival // which only the target makes
	}
	if reports == 0 || home == nil || home.LendLogin || !home.Channel.HasLogin() || a.claim.Login.Password != "" {
		return nil
	}
	// By the time of the report, a queue may have yielded, or a temporary one left its name to home.
	q, _ := a.shared.Names.Find(o.Table, d.ReplyToQ.String(), d.ReplyToQMgr.String())
	if q.Kind == resolve.Home || q.Remote != nil && q.Remote.YieldToHome || q.Kind == resolve.Temporary && !a.shared.Locals.HasUniqueName(q.Name) {
		return mq.NotAuthorized.Because("a report to %s could go home under the gateway's login; the application gave no password, so give it one, or write home.lend_login: true", d.ReplyToQ)
	}
	return nil
}
