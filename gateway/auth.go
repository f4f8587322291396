package gateway

import (
	"crypto/sha256"
	"crypto/tls"
	"log/slog"
	"maps"
	"slices"
	"sync"

	"golang.org/x/crypto/bcrypt"

	"github.com/zmqdr/zmqdr/conf"
	"github.com/zmqdr/zmqdr/internal/mq"
	"github.com/zmqdr/zmqdr/internal/mqtls"
)

// login is what an application says of itself.
type login struct{ user, password string }

// authenticate returns the user that the application has proved to be, or "" when there are no users.
func (c *conversation) authenticate(users map[string]*conf.User) (string, error) {
	if len(users) == 0 {
		return "", nil
	}
	name := c.login.user
	if user := users[name]; user == nil || user.PasswordHash == "" {
		name = c.userByCertificate(users)
	}
	switch user, channel := users[name], mq.Trim(c.agreed.Channel[:]); {
	case user == nil && c.login.password == "":
		return "", mq.NotAuthorized.Because("no password was given, and no client certificate matches a user's peer")
	case user == nil:
		c.passwords.check(c.ctx.Done(), decoyHash, c.login.password) // so that time does not tell which users exist
		return "", mq.NotAuthorized.Because("user %q is not under users", c.login.user)
	case user.PasswordHash != "" && !c.passwords.check(c.ctx.Done(), user.PasswordHash, c.login.password):
		return "", mq.NotAuthorized.Because("the password of user %q is wrong or missing", name)
	case user.Peer != "" && !c.peerMatches(user.Peer):
		return "", mq.NotAuthorized.Because("no client certificate matches the peer of user %q", name)
	case !user.Channels.Allow(channel):
		return "", mq.NotAuthorized.Because("user %q may not use channel %q", name, channel)
	}
	return name, nil
}

func (c *conversation) userByCertificate(users map[string]*conf.User) string {
	for _, name := range slices.Sorted(maps.Keys(users)) {
		if user := users[name]; user.PasswordHash == "" && c.peerMatches(user.Peer) {
			return name
		}
	}
	return ""
}

func (c *conversation) peerMatches(pattern string) bool {
	peer, err := mqtls.ParsePeer(pattern)
	return err == nil && c.certificate != nil && peer.Matches(c.certificate)
}

// mayOpen goes by today's file, so a user who is removed can open nothing more.
func (c *conversation) mayOpen(users map[string]*conf.User, queue string) error {
	if user := users[c.user]; len(users) > 0 && (user == nil || !user.Queues.Allow(queue)) {
		return mq.NotAuthorized.Because("user %q may not open %q", c.user, queue)
	}
	return nil
}

// decoyHash has the default cost and matches no password.
const decoyHash = "$2a$10$0000000000000000000000000000000000000000000000000000."

// passwordChecker hashes one password at a time, so that wrong guesses cannot take every core.
// It remembers the right ones, since JMS logs in again for each session.
type passwordChecker struct {
	turn  chan struct{}
	right sync.Map // hash to the digest of its password
}

func (p *passwordChecker) check(gone <-chan struct{}, hash, password string) bool {
	digest := sha256.Sum256([]byte(hash + password))
	if known, _ := p.right.Load(hash); known == digest {
		return true
	}
	select {
	case p.turn <- struct{}{}:
		defer func() { <-p.turn }()
	case <-gone:
		return false
	}
	if known, _ := p.right.Load(hash); known != digest && bcrypt.CompareHashAndPassword([]byte(hash), []byte(password)) != nil {
		return false
	}
	p.right.Store(hash, digest)
	return true
}

// certificateCache keeps the last pair that loaded, for the moment in a renewal when only one file is new.
type certificateCache struct {
	mu    sync.Mutex
	files conf.ServerTLS
	last  *tls.Config
	stale bool
}

func (c *certificateCache) load(files *conf.ServerTLS, log *slog.Logger) (*tls.Config, error) {
	config, err := files.Load()
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case err == nil:
		c.files, c.last, c.stale = *files, config, false
	case c.files != *files:
		return nil, err
	case !c.stale:
		c.stale = true
		log.Error("the TLS files cannot be loaded; the previous ones stay in use", "error", err)
	}
	return c.last.Clone(), nil
}
