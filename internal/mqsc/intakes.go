package mqsc

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/zmqdr/zmqdr/internal/mq"
)

// This file makes an intake for each transmission queue that a sender channel drains.

func (im *importer) addIntakes() {
	senders := map[string][]*object{} // by transmission queue
	for _, o := range im.objects.sorted("CHANNEL") {
		if name := o.attributes["XMITQ"]; o.is("CHLTYPE", "SDR", "SVR") && im.file.Xmitqs[name] != nil {
			senders[name] = append(senders[name], o)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(senders)) {
		if im.canDrain(name, senders[name]) {
			im.addIntake(name, senders[name])
		}
	}
	if len(im.file.Intakes) == 0 {
		im.omissions = append(im.omissions, "left out: --intakes: there is no sender channel whose place an intake can take")
		return
	}
	if im.sourceSvrconn() == Unknown {
		im.lacks("each intake's svrconn: a server-connection channel on the source, in place of %s", Unknown)
	}
	im.lacks("each intake's user and tls, if the source needs them, and the cut-over, whose steps end the routing file")
}

func (im *importer) canDrain(xmitq string, senders []*object) bool {
	q := im.objects[objectKey{"QLOCAL", xmitq}]
	if strings.HasPrefix(xmitq, "SYSTEM.CLUSTER.TRANSMIT.") || q != nil && !q.is("CLCHNAME", "") {
		im.leftOut(senders[0], "an intake for %s, since it is a cluster's transmission queue, which channels may share", xmitq)
		return false
	}
	for _, o := range senders {
		if err := mq.CheckName(o.name, mq.ChannelNameLength); err != nil {
			im.leftOut(o, "an intake for %s: %v", xmitq, err)
			return false
		}
	}
	return true
}

func (im *importer) sourceSvrconn() string {
	if mq.CheckName(im.Svrconn, mq.ChannelNameLength) != nil {
		return Unknown
	}
	return im.Svrconn
}

// addIntake names it after its sender. MQ lets a channel and a queue share a name, and we do not.
func (im *importer) addIntake(xmitq string, senders []*object) {
	name := senders[0].name
	for im.file.has(name) {
		name = "INTAKE." + name
	}
	in := &intake{
		Channel:           channel{Svrconn: im.sourceSvrconn(), Conname: im.Source},
		TransmissionQueue: xmitq, Destinations: map[string]string{}, senders: senders,
	}
	for _, ours := range slices.Sorted(maps.Keys(im.file.RemoteQueues)) {
		q := im.file.RemoteQueues[ours]
		address := q.Route.RemoteQueue + "@" + q.Route.RemoteQMgr
		if q.Route.Xmitq == xmitq && q.Put == "" && in.Destinations[address] == "" {
			in.Destinations[address] = ours
		}
	}
	if len(in.Destinations) == 0 {
		im.lacks("a remote queue through %s, and intakes.%s.destinations: a message that no route can take becomes a dead letter", xmitq, name)
	}
	if im.file.Xmitqs[xmitq].Channel.converts {
		im.lacks("intakes.%s.convert: the same CCSID as for xmitqs.%s, so that text is converted whichever route it takes", name, xmitq)
	}
	im.file.Intakes[name] = in
}

// intakeSteps returns, as YAML comments, the steps for cutting each intake over and for falling
// back. They are no script, since an operator must wait and look between them.
func (f *routingFile) intakeSteps() string {
	var steps []string
	for _, name := range slices.Sorted(maps.Keys(f.Intakes)) {
		in := f.Intakes[name]
		steps = slices.Concat(steps, []string{""}, in.cutOver(name), []string{""}, in.fallBack(name))
	}
	var comments strings.Builder
	for _, line := range steps {
		fmt.Fprintln(&comments, strings.TrimSpace("# "+line))
	}
	return comments.String()
}

func (in *intake) cutOver(name string) []string {
	queue := mq.InMQSC(in.TransmissionQueue)
	return slices.Concat([]string{
		"To cut over to " + name + ":",
		"1. On the source, note whether the queue has TRIGGER, and give the gateway what it needs.",
		"     DISPLAY QLOCAL(" + queue + ") USAGE CLCHNAME TRIGGER DISTL",
		"     " + mq.DefineSyncQueue(syncQueue),
		"     " + mq.Authorize(syncQueue, "PUT,GET"),
		"     " + mq.Authorize(in.TransmissionQueue, "GET,INQ"),
		"2. Stop the sender. Wait for STATUS(STOPPED), INDOUBT(NO) and IPPROCS(0).",
	}, in.forEachSender(
		"STOP CHANNEL(%s) MODE(QUIESCE) STATUS(STOPPED)", "DISPLAY CHSTATUS(%s) CURRENT ALL", "DISPLAY CHSTATUS(%s) SAVED ALL",
	), []string{
		"     DISPLAY QSTATUS(" + queue + ") IPPROCS",
		"3. Let the queue be read. On z/OS, leave DISTL out.",
		"     ALTER QLOCAL(" + queue + ") GET(ENABLED) NOTRIGGER DISTL(NO)",
		"4. Only now give this intake to the gateway, since it starts at once. Try it first.",
		"     zmqdr ping " + name + " --routes FILE",
	})
}

func (in *intake) fallBack(name string) []string {
	queue := mq.InMQSC(in.TransmissionQueue)
	return slices.Concat([]string{
		"To fall back from " + name + ":",
		"1. On each gateway, or on one member of each pool. It must succeed.",
		"     zmqdr stop " + name + " --wait",
		"2. On the source, wait for IPPROCS(0).",
		"     DISPLAY QSTATUS(" + queue + ") IPPROCS",
		"3. Only if the queue had TRIGGER before:",
		"     ALTER QLOCAL(" + queue + ") TRIGGER",
		"4. Start the sender that ran before.",
	}, in.forEachSender("START CHANNEL(%s)", "DISPLAY CHSTATUS(%s) STATUS INDOUBT"))
}

func (in *intake) forEachSender(commands ...string) (lines []string) {
	for _, sender := range in.senders {
		for _, command := range commands {
			lines = append(lines, "     "+fmt.Sprintf(command, mq.InMQSC(sender.name)))
		}
	}
	return lines
}
