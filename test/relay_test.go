package test

import (
	"bytes"
	"encoding/hex"
	"fmt"
	"net"
	"regexp"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/zmqdr/zmqdr/internal/mq"
	"github.com/zmqdr/zmqdr/internal/protocol/wire"
	"github.com/zmqdr/zmqdr/test/rig"
	"github.com/zmqdr/zmqdr/test/stage"
)

func listen(t *testing.T) (net.Listener, string) {
	listener, err := net.Listen("tcp", rig.FreeAddress())
	rig.Must(t, err)
	t.Cleanup(func() { _ = listener.Close() }) // which also keeps the garbage collector from closing it sooner
	return listener, listener.Addr().String()
}

func homeAtAddress(address, more string) string {
	return fmt.Sprintf("home: {channel: {svrconn: %s, conname: %q, password_without_tls: true}%s}\n", rig.Channel, address, more)
}

// watch records what servers send to IBM's client, but for closing the queue manager object.
func watch(t *testing.T, server string) (address string, seen func() []wire.Segment) {
	var mu sync.Mutex
	var segments []wire.Segment
	closing := map[int32]int32{} // by conversation, since the reply to a close does not say of which handle
	proxy := rig.NewProxy(t, server)
	proxy.SetJudge(func(fromClient bool, s wire.Segment) rig.Verdict {
		mu.Lock()
		defer mu.Unlock()
		if fromClient && s.Type == wire.TypeClose {
			closing[s.Conversation] = s.IntAt(wire.HandlePlace)
		} else if !fromClient && (s.Type != wire.TypeClose.Reply() || closing[s.Conversation] < stage.MimicQMgrHandles) {
			segments = append(segments, wire.Segment{Header: s.Header, Body: bytes.Clone(s.Body)})
		}
		return rig.Pass
	})
	return proxy.Address, func() []wire.Segment {
		mu.Lock()
		defer mu.Unlock()
		return segments
	}
}

// ofTheRun matches what JMS writes into a message that differs from run to run: its times, and its connection's id.
var ofTheRun = regexp.MustCompile(`<(Tms|Dlt|Dtm)>\d+|<Uci dt='bin.hex'>\w+`)

// isTheGatewaysOwn names what the gateway answers itself: the making and ending of a connection, inquiries of the
// queue manager object, the look for a security policy, the SPI's query and reservation of ids, and MQSTAT, which it adds to.
func isTheGatewaysOwn(s *wire.Segment, request wire.Type) bool {
	object, _, err := s.Object()
	opens := err == nil && (request == wire.TypeOpen || s.Verb() == wire.VerbOpen)
	return request < wire.TypeDelivery || request == wire.TypeConnect || request == wire.TypeDisconnect || request == wire.TypeStat ||
		opens && (object.Type == mq.ObjectQMgr || object.Name.String() == "SYSTEM.PROTECTION.POLICY.QUEUE") ||
		(request == wire.TypeInquire || request == wire.TypeClose) && s.IntAt(wire.HandlePlace) >= stage.MimicQMgrHandles ||
		s.Verb() == wire.VerbQuery || s.Verb() == wire.VerbReserve
}

// asksForMoreAhead is true of a further demand by a client that reads ahead. It sends one only if it
// finds its buffer empty between two deliveries, which is a race, with or without the gateway.
func asksForMoreAhead(s *wire.Segment) bool {
	var d wire.Demand
	return s.Type == wire.TypeDemand && s.ReadAt(0, &d) == nil && d.Wanted > 1 && d.Flags&wire.DemandSelection == 0
}

// relayed returns the other segments, byte for byte, but for the conversation's id, [ofTheRun], and the reserved id of an asynchronous put.
func relayed(segments []wire.Segment) (kept []string) {
	for _, s := range segments {
		request := s.Type
		if request.IsReply() {
			request -= wire.TypeConnect.Reply() - wire.TypeConnect
		}
		if put, at, err := s.Put(); s.Type == wire.TypePut && err == nil && put.Options.Options&mq.PutAsyncResponse != 0 {
			put.Descriptor.MsgID = mq.ID{}
			s.WriteAt(at, &put)
		}
		s.Conversation = 0
		if !isTheGatewaysOwn(&s, request) && !asksForMoreAhead(&s) {
			kept = append(kept, fmt.Sprintf("%s %+v\n%s", s.Type, s.Header, hex.Dump(ofTheRun.ReplaceAll(s.Body, nil))))
		}
	}
	return kept
}

func TestIBMSeesAndSaysTheSameThroughTheGateway(t *testing.T) {
	for scenario, calls := range map[string][]string{
		"jms":  {"SPI", "MQPUT", "MQPUT1", "REQUEST_MESSAGES", "MQCMIT", "MQBACK"},
		"base": {"MQSET", "MQSUB", "MQSUBRQ", "MQINQ"},
	} {
		t.Run(scenario, func(t *testing.T) {
			needsJava(t)
			listener, home := listen(t)
			mimic := stage.NewMimic(t, listener)
			run := func(server string) (said, seen []string) {
				address, answers := watch(t, server)
				launch(t, rig.Usual, "AtHome."+scenario, "address="+address).passes()
				return relayed(mimic.Heard()), relayed(answers())
			}
			said, seen := run(home)
			for _, call := range calls {
				same(t, call+" is compared", slices.ContainsFunc(said, func(s string) bool { return strings.HasPrefix(s, call+" ") }), true)
			}
			saidThrough, seenThrough := run(node(t, "HOME", homeAtAddress(home, "")).Start().Address) // JMS writes the name into a durable subscription's
			if diff := cmp.Diff(said, saidThrough) + cmp.Diff(seen, seenThrough); diff != "" {
				t.Errorf("-direct +through the gateway:\n%.6000s", diff)
			}
			t.Logf("%d segments to home and %d from it", len(said), len(seen))
		})
	}
}

func TestIBMListensAndListsAtHome(t *testing.T) {
	needsJava(t)
	listener, home := listen(t)
	stage.NewMimic(t, listener)
	gateway := node(t, "GW", withLocalQueue+homeAtAddress(home, "")).Start()
	launch(t, rig.Usual, "AtHome.listen", at(gateway)).passes()
	launch(t, rig.Usual, "AtHome.base", at(gateway), "listed=OTHER").failsWith(2298)
}

func TestIBMGetsARealQueueManagersAnswerToPCF(t *testing.T) {
	needsJava(t)
	listener, home := listen(t)
	stage.Impersonate(t, listener, stage.Capture(t, "java-pcf.txt"))
	p := launch(t, rig.Usual, "AtHome.pcf", at(node(t, "GW", homeAtAddress(home, "")).Start()))
	p.passes()
	contains(t, p.Output(), "answered by QM1", "refused with 3015")
}

func TestIBMRidesThroughTroubleAtHome(t *testing.T) {
	for _, restarts := range []bool{false, true} {
		t.Run(fmt.Sprint("the gateway restarts too: ", restarts), func(t *testing.T) {
			needsJava(t)
			home := node(t, "HOME", "local_queues: {REQUESTS: , REPLIES: }").Start()
			gateway, targets := gatewayTo(t, 1, &rig.Routes{Rest: strings.Replace(homeAt(home, ""), "svrconn:", "timeout: 1s, svrconn:", 1)})
			p, round := launch(t, rig.Usual, "HomeTrouble.busy", at(gateway), "reconnect=true", fmt.Sprint("restarts=", restarts)), 0
			works := func() {
				round++
				_, err := p.stdin.Write([]byte{0})
				rig.Must(t, err)
				p.AwaitOutput(t, fmt.Sprintf("working %d.", round))
			}
			routesOn := func() {
				before := targets[0].Depth("EVENTS")
				rig.Await(t, "routed puts to go on", func() bool { return targets[0].Depth("EVENTS") > before+12 })
			}
			troubles := [][2]func(){
				{home.Stop, func() { home.Start() }},
				{func() { home.Kill() }, func() { home.Start() }},
				{func() { home.Signal(syscall.SIGSTOP) }, func() { home.Signal(syscall.SIGCONT) }},
			}
			if restarts {
				troubles = [][2]func(){{func() { home.Kill(); gateway.Stop(); gateway.Start() }, func() { home.Start() }}}
			}
			for _, trouble := range troubles {
				works()
				trouble[0]()
				routesOn()
				trouble[1]()
			}
			works()
			p.passes()
			got := delivered(t, gateway, targets...)[0]
			same(t, "distinct messages", len(slices.Compact(slices.Sorted(slices.Values(got)))), len(got))
			if !restarts {
				contains(t, p.Output(), fmt.Sprintf("routed %d messages", len(got)))
			}
			t.Log(len(got), "routed messages; refusals:", gateway.Display().Refusals)
		})
	}
}

func TestIBMOwnQueues(t *testing.T) {
	needsJava(t)
	gateway := node(t, "GW", "local_queues: {OTHER: {backout_threshold: 3, backout_queue: POISON}, POISON: }\nmodel_queues: {DEV.APP.MODEL.QUEUE: }").Start()
	launch(t, rig.Usual, "JmsFeatures.ownQueues", at(gateway)).passes()
}
