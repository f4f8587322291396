package auth

import (
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"sync"
	"time"

	"github.com/zmqdr/zmqdr/internal/mq"
)

// mostAccepted bounds the users whose logins are remembered.
const mostAccepted = 10_000

// accepted is the passwords that home has lately accepted, as salted hashes, in memory only.
type accepted struct {
	mu     sync.Mutex
	byUser map[string]acceptance
}

type acceptance struct {
	salt   string
	digest [sha256.Size]byte
	at     time.Time
}

func (a acceptance) isOf(password string) bool {
	digest := sha256.Sum256([]byte(a.salt + password))
	return hmac.Equal(digest[:], a.digest[:])
}

// verify has home judge a login. ask fails with 2035 if home refuses it, and otherwise if home cannot be asked.
func (a *accepted) verify(user, password string, keep time.Duration, ask func() error) error {
	if password == "" {
		return mq.NotAuthorized.Because("no password was given, and home.login is verify")
	}
	err := ask()
	a.mu.Lock()
	defer a.mu.Unlock()
	last, known := a.byUser[user]
	known = known && time.Since(last.at) < keep
	switch {
	case err == nil:
		if len(a.byUser) >= mostAccepted {
			clear(a.byUser)
		}
		salt := rand.Text()
		a.byUser[user] = acceptance{salt, sha256.Sum256([]byte(salt + password)), time.Now()}
	case mq.ReasonOf(err) == mq.NotAuthorized:
		if last.isOf(password) { // a stranger's wrong guess must not lock the user out of an outage
			delete(a.byUser, user)
		}
		return mq.NotAuthorized.Because("the home queue manager refused user %q", user)
	case !known:
		return mq.QMgrNotAvailable.Because("the home queue manager cannot be asked about user %q, and has not accepted it lately: %s", user, err.Error())
	case !last.isOf(password):
		return mq.NotAuthorized.Because("the home queue manager cannot be asked about user %q, and this is not the password that it last accepted", user)
	}
	return nil
}
