package test

import (
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"strconv"
	"strings"
	"testing"

	amqp091 "github.com/rabbitmq/amqp091-go"

	"github.com/zmqdr/zmqdr/internal/field"
	"github.com/zmqdr/zmqdr/internal/mq"
	"github.com/zmqdr/zmqdr/internal/mq/rfh2"
	"github.com/zmqdr/zmqdr/internal/ops/display"
	"github.com/zmqdr/zmqdr/test/rig"
)

// rabbit is a gateway whose channel R leads to a broker, and a consumer there that speaks AMQP 0-9-1.
type rabbit struct {
	*testing.T
	broker   *rig.RabbitMQ
	gateway  *rig.Node
	consumer *amqp091.Channel
}

func (r rabbit) declare(queue string, arguments amqp091.Table) {
	_, err := r.consumer.QueueDeclare(queue, true, false, false, false, arguments)
	rig.Must(r, err)
}

// put puts each text behind a header with the folder, through one handle. In the folder, BODY stands for the text.
func (r rabbit) put(queue string, change func(*mq.Descriptor), folder string, bodies ...string) {
	a := connect(r.T, r.gateway)
	out, err := a.Open(queue, "R", mq.OpenOutput)
	rig.Must(r, err)
	for _, body := range bodies {
		d, header := mq.NewDescriptor(), &rfh2.Header{Version: 2, Encoding: mq.EncodingBig, CCSID: mq.CCSIDUTF8, FolderCCSID: mq.CCSIDUTF8}
		header.Folders = [][]byte{[]byte(strings.ReplaceAll(folder, "BODY", body))}
		mq.Pad(header.Format[:], mq.FormatString)
		mq.Pad(d.Format[:], mq.FormatRFH2)
		change(&d)
		rig.Must(r, handle{out, r.T}.try(d, mq.PutSyncpoint, string(field.Append(nil, d.BodyFormat(), header))+body))
	}
	rig.Must(r, a.Disconnect())
}

func (r rabbit) take(queue string) (got []amqp091.Delivery, bodies []string) {
	for {
		m, found, err := r.consumer.Get(queue, true)
		rig.Must(r, err)
		if !found {
			return got, bodies
		}
		got, bodies = append(got, m), append(bodies, string(m.Body))
	}
}

func (r rabbit) delivered(queue string) ([]amqp091.Delivery, []string) {
	r.gateway.AwaitDrained()
	return r.take(queue)
}

func asItIs(*mq.Descriptor) {}

func TestWhatReachesRabbitMQ(t *testing.T) {
	slow(t)
	needs(t, rig.HaveRabbitMQ(), "RabbitMQ 4, such as conda-forge's rabbitmq-server")
	t.Parallel()
	broker := rig.NewRabbitMQ(t, rig.RabbitOptions{Queues: []string{"orders"}})
	password := filepath.Join(t.TempDir(), "password")
	rig.Must(t, os.WriteFile(password, []byte("guest"), 0o600))
	routes := fmt.Sprintf(`
remote_queues: {ORDERS: {xmitq: R, remote_queue: orders}}
xmitqs: {R: {channel: {driver: amqp, conname: %q, amqp_address: "/queues/{queue}", user: guest, password_file: %q, password_without_tls: true, timeout: 3s}}}`, broker.Address, password)
	gateway := node(t, "GW", routes).Start().AwaitRunning()
	conn, err := amqp091.Dial("amqp://guest:guest@" + broker.Address)
	rig.Must(t, err)
	defer conn.Close()
	consumer, err := conn.Channel()
	rig.Must(t, err)
	for _, test := range []struct {
		name string
		run  func(rabbit)
	}{
		{"a property that is not UTF-8", rabbit.badProperty},
		{"trace context", rabbit.traceContext},
		{"priority and expiry", rabbit.priorityAndExpiry},
		{"maps and streams", rabbit.mapsAndStreams},
		{"more queues than a session has links", rabbit.manyQueues},
		{"order through refusals", rabbit.order},
		{"an alarm", rabbit.alarm},
		{"convert", func(r rabbit) {
			gateway.Reload(strings.Replace(routes, "timeout:", "convert: 819, properties: none, timeout:", 1))
			r.put("orders", asItIs, "<usr><a>1</a></usr>", "é")
			got, bodies := r.delivered("orders")
			same(r.T, "the text, and its property", []any{bodies, got[0].Headers["a"]}, []any{[]string{"\xe9"}, nil})
		}},
	} {
		t.Run(test.name, func(t *testing.T) { test.run(rabbit{t, broker, gateway, consumer}) })
	}
}

func (r rabbit) badProperty() {
	r.put("orders", asItIs, "<usr><p>BODY</p></usr>", "a", "b", "\xe9", "c")
	_, bodies := r.delivered("orders")
	same(r.T, "its neighbours", bodies, []string{"a", "b", "c"})
	contains(r.T, r.gateway.Run("browse", mq.DeadLetterQueue), "1 of 1", "2335")
}

// OpenTelemetry's libraries read an AMQP 0-9-1 header, or an AMQP 1.0 application property, as text.
func (r rabbit) traceContext() {
	const parent, state = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01", "a=1,b=2"
	const folder = "<usr><traceparent>" + parent + "</traceparent><tracestate>" + state + "</tracestate></usr>"
	r.put("orders", asItIs, folder, "for 0-9-1")
	got, _ := r.delivered("orders")
	same(r.T, "headers", []any{got[0].Headers["traceparent"], got[0].Headers["tracestate"]}, []any{parent, state})
	r.put("orders", asItIs, folder, "for 1.0")
	for _, m := range receiveAMQP(r.T, r.broker, 1) {
		same(r.T, "application properties", []any{m.ApplicationProperties["traceparent"], m.ApplicationProperties["tracestate"]}, []any{parent, state})
	}
}

func (r rabbit) priorityAndExpiry() {
	const day = 864_000
	r.declare("ranked", amqp091.Table{"x-max-priority": 9})
	for priority, days := range map[int32]int32{3: 49, 4: 50, 5: 1000} {
		r.put("ranked", func(d *mq.Descriptor) { d.Priority, d.Expiry = priority, days*day+day/2 }, "", "")
	}
	var got []string
	messages, _ := r.delivered("ranked")
	for _, m := range messages {
		milliseconds, _ := strconv.Atoi(m.Expiration)
		got = append(got, fmt.Sprint(m.Priority, ":", milliseconds/100/day))
	}
	same(r.T, "priorities and days", got, []string{"5:1000", "4:50", "3:49"})
}

// The bodies are as IBM's client 9.4.5 wrote them.
func (r rabbit) mapsAndStreams() {
	r.put("orders", asItIs, "<mcd><Msd>jms_map</Msd></mcd>",
		`<map><elt name="b" dt='bin.hex'>0102</elt><elt name="t" dt='boolean'>1</elt><elt name="e"></elt><elt name="f" dt='r4'>1.1</elt>`+
			`<elt name="s <"'&>">a&lt;&amp;&#x1f600; </elt><elt name="l" dt='i8'>4</elt><elt name="n" xsi:nil='true'></elt></map>`)
	r.put("orders", asItIs, "<mcd><Msd>jms_stream</Msd></mcd>", `<stream><elt>a</elt><elt xsi:nil='true'></elt><elt dt='i4'>1</elt></stream>`)
	got := map[any]any{}
	for _, m := range receiveAMQP(r.T, r.broker, 2) {
		got[m.Annotations["x-opt-jms-msg-type"]] = []any{m.Value, m.Sequence}
	}
	want := map[any]any{
		int8(2): []any{map[string]any{"b": []byte{1, 2}, "t": true, "e": "", "f": float32(1.1), `s <"'&>`: "a<&😀 ", "l": int64(4), "n": nil}, [][]any(nil)},
		int8(4): []any{nil, [][]any{{"a", nil, int32(1)}}},
	}
	if !reflect.DeepEqual(got, want) {
		r.Fatalf("got %#v", got)
	}
}

func (r rabbit) manyQueues() {
	r.gateway.Run("stop", "R")
	queues := numbered("q", 300)
	for _, queue := range queues {
		r.declare(queue, nil)
		r.put(queue, asItIs, "", queue)
	}
	r.gateway.Run("start", "R")
	r.gateway.AwaitDrained()
	for _, queue := range queues {
		_, bodies := r.take(queue)
		same(r.T, queue, bodies, []string{queue})
	}
	same(r.T, "the channel broke", strings.Contains(r.gateway.Output(), "channel is down"), false)
}

func (r rabbit) order() {
	r.declare("small", amqp091.Table{"x-max-length": 3, "x-overflow": "reject-publish"})
	sent := numbered("m", 200)
	r.put("small", asItIs, "", sent...)
	var got []string
	rig.Await(r, "every message", func() bool {
		_, more := r.take("small")
		got = append(got, more...)
		return len(got) >= len(sent)
	})
	same(r.T, "arrivals", got, sent)
}

func (r rabbit) alarm() {
	route := func() display.Route { return r.gateway.Display().RemoteQueues[0].Routes[0] }
	r.broker.Control("set_vm_memory_high_watermark", "0")
	rig.Await(r, "the route to be unavailable", func() bool { return strings.Contains(route().Reason, "alarm") })
	r.put("orders", asItIs, "", "waits")
	r.broker.Control("set_vm_memory_high_watermark", "0.6")
	_, bodies := r.delivered("orders")
	same(r.T, "afterwards", bodies, []string{"waits"})
	rig.Await(r, "the route", func() bool { return route().Available })
}
