package discover

import (
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	"golang.org/x/net/dns/dnsmessage"

	"github.com/zmqdr/zmqdr/conf"
)

// serveSRV answers each question with some records.
func serveSRV(t *testing.T, records ...dnsmessage.SRVResource) conf.Address {
	conn, err := net.ListenPacket("udp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	var server sync.WaitGroup
	t.Cleanup(func() { _ = conn.Close(); server.Wait() })
	server.Go(func() {
		for packet := make([]byte, 512); ; {
			var m dnsmessage.Message
			n, from, err := conn.ReadFrom(packet)
			if err != nil || m.Unpack(packet[:n]) != nil {
				return
			}
			m.Response, m.Authoritative, m.Additionals = true, true, nil
			for _, r := range records {
				m.Answers = append(m.Answers, dnsmessage.Resource{Header: dnsmessage.ResourceHeader{Name: m.Questions[0].Name, Class: dnsmessage.ClassINET}, Body: &r})
			}
			answer, _ := m.Pack()
			_, _ = conn.WriteTo(answer, from)
		}
	})
	return conf.Address(conn.LocalAddr().String())
}

func TestSources(t *testing.T) {
	srv := func(priority, weight uint16, host string) dnsmessage.SRVResource {
		return dnsmessage.SRVResource{Priority: priority, Weight: weight, Port: 1414, Target: dnsmessage.MustNewName(host)}
	}
	web := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, password, _ := r.BasicAuth(); password != "secret" || r.URL.Path == "/gone" {
			w.WriteHeader(http.StatusNotFound)
		}
		cipher := map[string]string{"/tls": "ANY_TLS12"}[r.URL.Path]
		fmt.Fprintf(w, "\uFEFF"+`{"channel": [{"name": "S", "connectionManagement": {"clientWeight": 7}, "transmissionSecurity": {"cipherSpecification": %q},
			"clientConnection": {"queueManager": "*ANY", "connection": [{"host": "a"}, {"host": "b", "port": 2}]}}]}`, cipher)
	}))
	defer web.Close()
	url := strings.Replace(web.URL, "://", "://user:secret@", 1)
	for want, d := range map[string]conf.Discovery{
		"RQ.a.test_1414 [a.test:1414] 99 9, RQ.b_2.test_1414 [b-2.test:1414] 33 9, RQ.c.test_1414 [c.test:1414] 1 8, ": {
			SRV: "_mq._tcp.test.", DNSServer: serveSRV(t, srv(20, 0, "c.test."), srv(10, 300, "A.test."), srv(10, 100, "b-2.test.")),
		},
		"no such host":                 {SRV: "_mq._tcp.test.", DNSServer: serveSRV(t)},
		"RQ.a_1414 [a:1414 b:2] 7 0, ": {CCDT: url + "/table"},
		"/gone: status 404":            {CCDT: url + "/gone?token=secret"},
		"add tls to the channel":       {CCDT: url + "/tls"},
	} {
		members, err := look(t.Context(), "RQ", &d)
		got := fmt.Sprint(err)
		for _, m := range members {
			got += fmt.Sprint(m.Xmitq, " ", m.Conname, m.Weight, m.Priority, ", ")
		}
		if !strings.Contains(got, want) || strings.Contains(got, "secret") {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}
