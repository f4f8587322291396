package remote

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/zmqdr/zmqdr/conf"
	"github.com/zmqdr/zmqdr/internal/mq"
	"github.com/zmqdr/zmqdr/internal/protocol/client"
)

func TestReachTriesAddressesInOrderAndSpendsOneLogin(t *testing.T) {
	t.Setenv("PASSWORD", "wrong")
	synctest.Test(t, func(t *testing.T) {
		var d Dialer
		way := &conf.Connection{Conname: []conf.Address{"down:1", "refuses:1", "up:1"}, User: "u", PasswordEnv: "PASSWORD"}
		answers := map[string]error{"down:1": mq.HostNotAvailable, "refuses:1": mq.NotAuthorized, "old:1": mq.HostNotAvailable}
		expect := func(what string, s Server, want ...string) {
			t.Helper()
			var tried []string
			_ = d.Reach(s, func(o client.Options) error {
				tried = append(tried, o.Address)
				return o.LogIn(t.Context(), func() error { return answers[o.Address] })
			})
			if diff := cmp.Diff(want, tried); diff != "" {
				t.Fatal(what, diff)
			}
		}
		expect("a refusal ends the round", Server{Connection: way, Also: "old:1"}, "old:1", "down:1", "refuses:1")
		expect("another store of the process is barred too", Server{Connection: new(*way)})
		expect("an application is not", Server{Connection: way, As: &Login{}}, "down:1", "refuses:1")
		time.Sleep(pauses[0])
		expect("after the pause, the address that refused comes last", Server{Connection: way}, "up:1")
	})
}
