package session

import (
	"cmp"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/zmqdr/zmqdr/gateway/internal/auth"
	"github.com/zmqdr/zmqdr/gateway/internal/fleet"
	"github.com/zmqdr/zmqdr/gateway/internal/mqi"
	"github.com/zmqdr/zmqdr/gateway/internal/relay"
	"github.com/zmqdr/zmqdr/gateway/internal/transport"
	"github.com/zmqdr/zmqdr/internal/mq"
	"github.com/zmqdr/zmqdr/internal/protocol/link"
	"github.com/zmqdr/zmqdr/internal/protocol/wire"
)

func (s *Session) takeCredentials(segment wire.Segment) error {
	var credentials wire.Credentials
	if _, err := segment.Decode(&credentials); err != nil {
		return err
	}
	if s.member == nil {
		s.login = auth.Login{User: string(credentials.User), Password: string(credentials.Password)}
	}
	// They are judged at MQCONN, whose reply can carry 2035.
	return s.client.Send(link.Out{Header: segment.With(wire.TypeStatus, wire.FlagAccepted)})
}

func (s *Session) connect(call *transport.Call) error {
	var request wire.Connect
	if err := call.Decode(&request, mq.UnexpectedError); err != nil {
		return err
	}
	if s.member != nil {
		call.Warning = mq.AlreadyConnected
		return nil
	}
	s.client.Introduce(mq.Trim(request.ApplName[:]))
	if id := s.client.UserID(); s.login.User == "" {
		s.login = auth.Login{User: cmp.Or(mq.Trim(id.LongUser[:]), mq.Trim(id.User[:])), Password: mq.Trim(id.Password[:])}
	}
	if name := request.QMgr.String(); name != "" && name[0] != '*' && name != s.site.QMgr {
		return mq.QMgrNameError.Because("the application asked for %q and this is %q; use that name, or serve with --qmgr", name, s.site.QMgr)
	}
	agreed, file := s.client.Agreed(), s.site.File()
	address, _ := netip.ParseAddrPort(s.client.Address()) // one that is not IP is in no range
	s.claim = auth.Claim{
		Login: s.login, CCSID: int32(agreed.CCSID), Channel: mq.Trim(agreed.Channel[:]), Certificate: s.client.Certificate(), Address: address.Addr(), Secure: s.client.IsSecure(),
	}
	toHome := relay.New(s.shared.Home, s.client, s.work, relay.Application{Login: s.login, Connect: request})
	user, err := s.shared.Passwords.Authenticate(s.client.Context().Done(), file, &s.claim, func() error { return toHome.LogIn(file.Limits.Handshake / 2) })
	if err == nil {
		err = s.join(&request, user, toHome)
	}
	if err != nil {
		toHome.Close()
		return err
	}
	s.checked, s.wasLimited = file, auth.RightsOf(file, user).IsLimited()
	s.site.Audit.Info("login", "user", s.member.User, "proved", user != "", "application", s.client.Application, "address", s.client.Address(), "channel", s.claim.Channel, "tls", s.claim.Secure)
	s.client.Connected()
	request.Accept(s.member.ID, s.member.Family)
	return nil
}

func (s *Session) join(request *wire.Connect, user string, toHome *relay.Relay) error {
	s.user, s.putter = user, mqi.Putter{
		Identity: mq.Identity{AccountingToken: request.AccountingToken}, CCSID: int32(s.client.Agreed().CCSID),
		Origin: mq.Origin{ApplType: request.ApplType, ApplName: request.ApplName},
	}
	mq.Pad(s.putter.Identity.User[:], cmp.Or(user, strings.TrimSpace(s.login.User)))
	mq.Pad(s.putter.Identity.ApplData[:], "")
	mq.Pad(s.putter.Origin.ApplData[:], "")
	s.handlesMu.Lock()
	s.relay = toHome
	s.handlesMu.Unlock()
	s.work.Home = s.relay
	id := s.site.IDs.ConnectionID()
	member := &fleet.Member{
		ID: id, Family: cmp.Or(request.Family(), id), Application: s.client.Application, User: cmp.Or(user, mq.Trim(s.putter.Identity.User[:])),
		Movable: request.Options&mq.ConnectReconnect != 0, Since: time.Now(), Conversation: s.client, Session: s,
	}
	if err := s.shared.Fleet.Join(member); err != nil {
		return err
	}
	s.member = member
	return nil
}

// disconnect commits, as MQDISC does.
func (s *Session) disconnect(call *transport.Call) error {
	defer s.Close()
	if s.work.InBranch() {
		return nil // the branch is rolled back when the session closes
	}
	err := s.commit(call)
	if reason := mq.ReasonOf(err); reason != mq.OK {
		s.client.Refused(err, "call", "MQDISC")
		call.Warning, err = reason, nil
	}
	if err == nil {
		s.relay.Disconnect()
	}
	return err
}

var errInBranch = mq.EnvironmentError.Because("the work is an XA branch's, which only its transaction manager can decide")

func (s *Session) commit(call *transport.Call) error {
	if s.work.InBranch() {
		return errInBranch
	} else if decided, err := s.relay.Decide(call); decided {
		return err
	}
	return s.work.Commit()
}

func (s *Session) backOut(call *transport.Call) error {
	if s.work.InBranch() {
		return errInBranch
	} else if decided, err := s.relay.Decide(call); decided {
		return err
	}
	s.work.BackOut()
	return nil
}

// Close backs out and lets go of all that the conversation holds.
func (s *Session) Close() {
	if s.member == nil {
		return
	}
	s.relay.Close()
	s.work.Close()
	for _, h := range s.handles {
		s.closeHandle(h)
	}
	s.shared.Fleet.Leave(s.member)
	s.member, s.login, s.claim, s.atHome, s.revoked = nil, auth.Login{}, auth.Claim{}, nil, nil
}

// Handles is part of [fleet.Session].
func (s *Session) Handles() (shown []mqi.Shown) {
	s.handlesMu.Lock()
	defer s.handlesMu.Unlock()
	for _, id := range slices.Sorted(maps.Keys(s.handles)) {
		if h := s.handles[id].Shown(); h.Queue != "" {
			shown = append(shown, h)
		}
	}
	return append(shown, s.relay.Shown()...)
}

// MayStore is part of [fleet.Session].
func (s *Session) MayStore() bool { return s.work.Admitted() }

// Interrupt is part of [fleet.Session].
func (s *Session) Interrupt(reason mq.Reason) mq.ID {
	s.reader.Interrupt(reason)
	s.handlesMu.Lock()
	defer s.handlesMu.Unlock()
	return s.relay.ConnectionID()
}
