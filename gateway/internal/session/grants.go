package session

import (
	"cmp"
	"errors"
	"maps"
	"slices"

	"github.com/zmqdr/zmqdr/conf"
	"github.com/zmqdr/zmqdr/gateway/internal/auth"
	"github.com/zmqdr/zmqdr/gateway/internal/mqi"
	"github.com/zmqdr/zmqdr/internal/mq"
)

// grants are what a session was allowed under one routing file, so that another can withdraw them.
type grants struct {
	checked    *conf.File
	wasLimited bool
	atHome     map[string]int32 // the options with which each name has been opened there
	revoked    map[int32]error  // by the handle that was closed for it
}

func (s *Session) mustRecheck() bool { return s.member != nil && s.checked != s.site.File() }

// recheck closes each handle here whose right has gone. If the user's login has, or a right that a handle at home uses, it ends the connection.
func (s *Session) recheck() error {
	if !s.mustRecheck() {
		return nil
	}
	s.checked = s.site.File()
	rights := auth.RightsOf(s.checked, s.user)
	ended := s.claim.Allowed(s.checked, s.user)
	if s.user == "" && s.checked.Home.VerifiesLogins() {
		ended = mq.NotAuthorized.Because("home has not verified its login")
	}
	if s.relay.Len() > 0 && !s.wasLimited {
		ended = cmp.Or(ended, rights.Unchecked("what it has open at home"))
	}
	for _, h := range s.relay.Shown() {
		ended = cmp.Or(ended, rights.Open(h.Queue, s.atHome[h.Queue]))
	}
	if s.wasLimited = rights.IsLimited(); ended != nil {
		s.client.Refused(ended, "user", s.user)
		return errors.New("the routing file no longer allows the connection")
	}
	for id, h := range s.handles {
		if o := h.Object(); o.Granted != "" {
			if err := rights.Open(o.Granted, o.Options); err != nil {
				s.revoke(id, h, err)
			}
		}
	}
	return nil
}

func (s *Session) revoke(id int32, h owned, cause error) {
	s.client.Refused(cause, "user", s.user, "object", h.Object().Name)
	s.reader.Fail(id, cause)
	if s.closeHandle(h); s.revoked == nil {
		s.revoked = map[int32]error{}
	}
	s.revoked[id] = cause
}

// noteOpenAtHome keeps no more names than a connection can have handles.
func (s *Session) noteOpenAtHome(name string, options int32) {
	if s.atHome == nil {
		s.atHome = map[string]int32{}
	} else if len(s.atHome) > s.checked.Limits.Handles {
		open := s.relay.Shown()
		maps.DeleteFunc(s.atHome, func(name string, _ int32) bool {
			return !slices.ContainsFunc(open, func(h mqi.Shown) bool { return h.Queue == name })
		})
	}
	s.atHome[name] |= options
}
