// Package auth decides who may connect, and to what.
package auth

import (
	"crypto/x509"
	"maps"
	"slices"
	"unicode/utf8"

	"github.com/zmqdr/zmqdr/conf"
	"github.com/zmqdr/zmqdr/internal/mq"
	"github.com/zmqdr/zmqdr/internal/mq/convert"
	"github.com/zmqdr/zmqdr/internal/mqtls"
)

// Login is what an application says of itself, as it sent it.
type Login struct{ User, Password string }

// Claim is all that an application has to show.
type Claim struct {
	Login       Login
	CCSID       int32 // of the login
	Channel     string
	Certificate *x509.Certificate // verified, or nil
}

// text reads part of the login. IBM's client writes it in the connection's character set, and a gateway's channel in UTF-8.
func (c *Claim) text(sent string) string {
	switch {
	case utf8.ValidString(sent):
		return sent
	case mq.EBCDIC(c.CCSID) != nil: // which the codec has translated
		return convert.Text([]byte(sent), mq.CCSIDLatin1)
	}
	return convert.Text([]byte(sent), c.CCSID)
}

// Authenticate returns the user that the application has proved to be, or "" when there are no users. It gives up when gone is closed.
func (p *Passwords) Authenticate(gone <-chan struct{}, users map[string]*conf.User, c *Claim) (string, error) {
	if len(users) == 0 {
		return "", nil
	}
	name, password := c.text(c.Login.User), c.text(c.Login.Password)
	if user := users[name]; user == nil || user.PasswordHash == "" {
		name = c.userByCertificate(users)
	}
	switch user := users[name]; {
	case user == nil && password == "":
		return "", mq.NotAuthorized.Because("no password was given, and no client certificate matches a user's peer")
	case user == nil:
		p.check(gone, decoyHash, password) // so that time does not tell which users exist
		return "", mq.NotAuthorized.Because("user %q is not under users", c.Login.User)
	case user.PasswordHash != "" && !p.check(gone, user.PasswordHash, password):
		return "", mq.NotAuthorized.Because("the password of user %q is wrong or missing", name)
	case user.Peer != "" && !c.peerMatches(user.Peer):
		return "", mq.NotAuthorized.Because("no client certificate matches the peer of user %q", name)
	case !user.Channels.Allow(c.Channel):
		return "", mq.NotAuthorized.Because("user %q may not use channel %q", name, c.Channel)
	}
	return name, nil
}

func (c *Claim) userByCertificate(users map[string]*conf.User) string {
	for _, name := range slices.Sorted(maps.Keys(users)) {
		if user := users[name]; user.PasswordHash == "" && c.peerMatches(user.Peer) {
			return name
		}
	}
	return ""
}

func (c *Claim) peerMatches(pattern string) bool {
	peer, err := mqtls.ParsePeer(pattern)
	return err == nil && c.Certificate != nil && peer.Matches(c.Certificate)
}
