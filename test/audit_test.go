package test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/zmqdr/zmqdr/conf"
	"github.com/zmqdr/zmqdr/internal/mq"
	"github.com/zmqdr/zmqdr/internal/protocol/client"
	"github.com/zmqdr/zmqdr/test/rig"
)

func withKey(n *rig.Node) *rig.Node {
	path := filepath.Join(n.T.TempDir(), "key")
	rig.Must(n.T, os.WriteFile(path, []byte(n.Run("keygen")), 0o600))
	n.Flags = append(n.Flags, "--key-file", path)
	return n
}

func TestAKeyLeavesNothingReadable(t *testing.T) {
	for _, where := range []string{"local", "postgres"} {
		t.Run(where, func(t *testing.T) {
			t.Parallel()
			gateway := node(t, "GW", rig.Routes{Addresses: []string{rig.FreeAddress()}})
			everything := func() []byte { out, _ := exec.Command("tar", "c", gateway.DataDir).Output(); return out }
			spelling := "%s"
			if where == "postgres" {
				db := startDatabase(t)
				pooled(gateway, db)
				everything, spelling = db.Dump, "%x"
			}
			keyless := slices.Clone(gateway.Flags)
			card := noise(300_000) // which compression cannot hide
			connect(t, withKey(gateway).Start()).put1("RQ", card[:100], card[:2000], card)
			contains(t, gateway.Run("disp"), "No plain data is left")
			for range 2 { // in the log, and then in the vault
				stored := everything()
				found := slices.ContainsFunc([]string{card[:32], "MD  \x02\x00\x00\x00"}, func(b string) bool { return bytes.Contains(stored, fmt.Appendf(nil, spelling, b)) })
				same(t, "enough was searched, and anything found", []bool{len(stored) > len(card), found}, []bool{true, false})
				gateway.Stop()
			}
			contains(t, gateway.Run(append([]string{"verify"}, gateway.Flags...)...), "3 whole")
			contains(t, fails(t, gateway, append([]string{"verify"}, keyless...)...), "give --key-file")
			contains(t, fails(t, gateway, append([]string{"serve", "--routes", gateway.Routes, "--listen", rig.FreeAddress()}, keyless...)...), "give --key-file")
			if where == "local" {
				contains(t, node(t, "NEXT", "{}").Start().Run(append([]string{"movemsgs", "--from", gateway.DataDir}, gateway.Flags...)...), "3 messages")
			}
		})
	}
}

func TestTheAuditLog(t *testing.T) {
	t.Parallel()
	path, routes := filepath.Join(t.TempDir(), "audit"), rig.Routes{Addresses: []string{rig.FreeAddress()}, Rest: usersSection(t, "")}
	gateway := node(t, "GW", routes)
	gateway.Flags = []string{"--audit-log", path}
	login := func(user, password string) (*client.Conn, error) {
		return client.Dial(t.Context(), client.Options{Address: gateway.Address, Channel: rig.Channel, User: user, Password: password, PasswordWithoutTLS: true})
	}
	gateway.Start()
	const hostile = "eve\n{\"event\":\"login\"}\x1b[2J\u009b"
	_, err := login(hostile, "wrong-guess")
	refused(t, err, mq.NotAuthorized)
	conn, err := login("alice", secret)
	rig.Must(t, err)
	defer conn.Close()
	rig.Must(t, tryPut1(conn, "RQ", 0, "4111 1111"))
	id := strings.Split(strings.SplitAfter(gateway.Run("browse", "X1", "--json"), `"msg_id": "`)[1], `"`)[0]
	gateway.Run("purge", "X1", "--msg-id", id)
	routes.Rest = strings.Replace(routes.Rest, "queues:", "addresses: [10.0.0.0/8, '::1'], queues:", 1)
	gateway.Reload(routes.String())
	_, err = login("alice", secret)
	refused(t, err, mq.NotAuthorized)
	gateway.Stop()

	log, err := os.ReadFile(path)
	rig.Must(t, err)
	me, _ := user.Current()
	contains(t, string(log), `"event":"login","user":"alice"`, `"event":"command","by":"`+me.Username, `"msg_id":"`+id, `"summary":"1 message deleted"`, `["changed users.alice.addresses"]`, "may not come from 127.0.0.1")
	var users []any
	for line := range strings.Lines(string(log)) {
		var event map[string]any
		rig.Must(t, json.Unmarshal([]byte(line), &event))
		users = append(users, event["user"])
	}
	leaksNothing(t, string(log))
	same(t, "the hostile name is one value; a body or a control code shows", []bool{users[0] == hostile, strings.Contains(string(log), "4111 1111") || strings.ContainsAny(string(log), "\x1b\u009b")}, []bool{true, false})
}

func TestTheHTTPPortWithTLSAndALogin(t *testing.T) {
	t.Parallel()
	p, gateway := newPKI(t), node(t, "GW", "{}")
	hash, _, _ := gateway.Try(secret, "passwd")
	config := filepath.Join(p.dir, "web.yml")
	gateway.Flags = []string{"--http-config", config}
	gateway.Launch().AwaitOutput(t, "--http-config")
	rig.Must(t, os.WriteFile(config, fmt.Appendf(nil, "tls_server_config: {cert_file: server.pem, key_file: server.pem}\nbasic_auth_users:\n  probe: %s", hash), 0o600))
	gateway.Start()
	trust, err := (&conf.ClientTLS{CAFile: p.path("ca")}).Load()
	rig.Must(t, err)
	browser := http.Client{Transport: &http.Transport{TLSClientConfig: trust, DisableKeepAlives: true}}
	for prefix, want := range map[string]int{"https://probe:" + secret + "@": 200, "https://probe:wrong@": 401, "https://": 401, "http://": 400} {
		response, err := browser.Get(prefix + gateway.HTTP + "/readyz")
		rig.Must(t, err)
		rig.Must(t, response.Body.Close())
		same(t, prefix, response.StatusCode, want)
	}
}

func TestIBMUnderABanksRules(t *testing.T) {
	needsJava(t)
	const password = "Paßwört1"
	p := newPKI(t)
	hash, _, _ := node(t, "unused", "{}").Try(password, "passwd")
	home := node(t, "HOME", fmt.Sprintf("users: {teller: {password_hash: %q}}", strings.TrimSpace(hash))).Start()
	gateway, targets := gatewayTo(t, 1, &rig.Routes{Rest: withLocalQueue + homeAt(home, ", login: verify") + "users: {teller: {get: []}}\n" +
		strings.Replace(p.inbound(), "{tls:", "{tls_channels: [SECURE.*], tls:", 1)})
	start := func(scenario string, settings ...string) ibm {
		return launch(t, rig.Usual, "JmsFeatures."+scenario, append([]string{at(gateway), "user=teller", "password=" + password}, settings...)...)
	}
	start("send").passes()
	start("send", append(p.java(""), "channel=SECURE.SVRCONN", "cipher=*TLS12ORHIGHER")...).passes()
	start("send", "password=wrong-guess").failsWith(2035)
	start("mayOnlyPut").passes()
	same(t, "a plain client on the TLS channel", start("send", "channel=SECURE.SVRCONN").Wait(t), 1)
	contains(t, gateway.Output(), "the client does not use TLS", "home queue manager refused user")
	same(t, "messages", len(delivered(t, gateway, targets...)[0]), 2)
}
