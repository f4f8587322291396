// Package auth decides who may connect, and to what.
package auth

import (
	"context"
	"crypto/x509"
	"maps"
	"net/netip"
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
	Address     netip.Addr
	Secure      bool              // by TLS
	Certificate *x509.Certificate // verified, or nil
}

// text reads part of the login. IBM's client writes it in the connection's character set, and a
// gateway's channel in UTF-8.
func (c *Claim) text(sent string) string {
	switch {
	case utf8.ValidString(sent):
		return sent
	case mq.EBCDIC(c.CCSID) != nil: // which the codec has translated
		return convert.Text([]byte(sent), mq.CCSIDLatin1)
	}
	return convert.Text([]byte(sent), c.CCSID)
}

// Authenticate returns the user that the application has proved to be, or "" when nothing asks for proof.
// It gives up when ctx ends. askHome logs in at the home queue manager as the application.
func (p *Passwords) Authenticate(ctx context.Context, file *conf.File, c *Claim, askHome func() error) (name string, err error) {
	if len(file.Users) == 0 && !file.Home.VerifiesLogins() {
		return "", nil
	}
	err = p.throttled(ctx, c, func() (err error) {
		name = c.text(c.Login.User)
		if len(file.Users) > 0 {
			if name, err = p.identify(ctx, file, c); err != nil {
				return err
			}
		}
		if err := c.Allowed(file, name); err != nil || !file.Home.VerifiesLogins() {
			return err
		}
		return p.accepted.verify(c.text(c.Login.User), c.text(c.Login.Password), file.Home.RememberLogins, askHome)
	})
	return name, err
}

func (p *Passwords) identify(ctx context.Context, file *conf.File, c *Claim) (string, error) {
	name := c.text(c.Login.User)
	if user := file.Users[name]; user == nil || user.PasswordHash == "" && !file.Home.VerifiesLogins() {
		name = c.userByCertificate(file.Users)
	}
	switch user := file.Users[name]; {
	case user == nil && c.Login.Password == "":
		return "", mq.NotAuthorized.Because("no password was given, and no client certificate matches a user's peer")
	case user == nil:
		p.check(ctx, decoyHash, c) // so that time does not tell which users exist
		return "", mq.NotAuthorized.Because("user %q is not under users", c.Login.User)
	case user.PasswordHash != "" && !p.check(ctx, user.PasswordHash, c):
		return "", mq.NotAuthorized.Because("the password of user %q is wrong or missing", name)
	}
	return name, nil
}

// Allowed applies the rules that need no password. So it can be asked again of an open connection,
// after a reload.
func (c *Claim) Allowed(file *conf.File, name string) error {
	switch user := file.Users[name]; {
	case !c.Secure && file.Inbound.TLS != nil && file.Inbound.TLSChannels.Allow(c.Channel):
		return mq.NotAuthorized.Because("channel %q requires TLS", c.Channel)
	case len(file.Users) == 0:
	case user == nil:
		return mq.NotAuthorized.Because("user %q is not under users", name)
	case user.Peer != "" && !c.peerMatches(user.Peer):
		return mq.NotAuthorized.Because("no client certificate matches the peer of user %q", name)
	case !user.Channels.Allow(c.Channel):
		return mq.NotAuthorized.Because("user %q may not use channel %q", name, c.Channel)
	case user.Addresses != nil && !slices.ContainsFunc(user.Addresses, func(n conf.Network) bool { return n.Contains(c.Address) }):
		return mq.NotAuthorized.Because("user %q may not come from %s", name, c.Address)
	}
	return nil
}

func (c *Claim) userByCertificate(users map[string]*conf.User) string {
	for _, name := range slices.Sorted(maps.Keys(users)) {
		if user := users[name]; user.PasswordHash == "" && user.Peer != "" && c.peerMatches(user.Peer) {
			return name
		}
	}
	return ""
}

func (c *Claim) peerMatches(pattern string) bool {
	peer, err := mqtls.ParsePeer(pattern)
	return err == nil && c.Certificate != nil && peer.Matches(c.Certificate)
}
