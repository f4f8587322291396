package mqsc

import (
	"cmp"
	cryptotls "crypto/tls"
	"strconv"
	"strings"

	"github.com/zmqdr/zmqdr/conf"
	"github.com/zmqdr/zmqdr/internal/mq"
	"github.com/zmqdr/zmqdr/internal/mqtls"
)

// MQ's defaults, where ours differ.
const (
	defaultMaxDepth  = 5000
	defaultBatchSize = 50
)

// unknownConname can never resolve.
const unknownConname = "change-me.invalid(1414)"

// named reports whether each name is one that MQ allows. Scripts hold placeholders that are not.
func (im *importer) named(o *object, names ...string) bool {
	for _, name := range names {
		if err := mq.CheckName(name, mq.NameLength); err != nil {
			im.leftOut(o, "%v", err)
			return false
		}
	}
	return true
}

func (im *importer) number(o *object, attribute string, otherwise, least, most int) int {
	text, given := o.attributes[attribute]
	n, err := strconv.Atoi(text)
	if err == nil && n >= least && n <= most {
		return n
	}
	if given {
		im.leftOut(o, "its %s(%s), which is not from %d to %d", attribute, text, least, most)
	}
	return otherwise
}

func putOf(o *object) string {
	if o.is("PUT", "DISABLED") {
		return "disabled"
	}
	return ""
}

func (im *importer) queueOf(o *object) *queue {
	return &queue{Description: o.attributes["DESCR"], Persistent: o.is("DEFPSIST", "YES"), Put: putOf(o), DefaultPriority: im.number(o, "DEFPRTY", 0, 0, mq.MaxPriority)}
}

// addresses returns a channel's CONNAME, or nil if it is not one.
func addresses(o *object) []conf.Address {
	list, _ := conf.ParseAddresses(strings.ToLower(o.attributes["CONNAME"]))
	return list
}

func (im *importer) channelOf(o *object, name, svrconn, conname string) channel {
	c := channel{Svrconn: svrconn, Conname: conname}
	if mq.CheckName(svrconn, mq.ChannelNameLength) != nil {
		c.Svrconn = Unknown
		im.lacks("xmitqs.%s.channel.svrconn: a server-connection channel on the target, in place of %s", name, Unknown)
	}
	if addresses(o) == nil {
		c.Conname = unknownConname
		im.lacks("xmitqs.%s.channel.conname: the target's address, since no channel gives a usable one: %q", name, conname)
	}
	if spec := strings.ToUpper(o.attributes["SSLCIPH"]); spec != "" {
		c.TLS = &tls{CipherSpec: spec, wantedPeer: o.attributes["SSLPEER"]}
		if err := mqtls.Restrict(&cryptotls.Config{}, spec); err != nil {
			c.TLS.CipherSpec = ""
			im.leftOut(o, "its SSLCIPH, though not its use of TLS: %v", err)
		}
		im.lacks("xmitqs.%s.channel.tls: ca_file, and any client certificate, in PEM", name)
	}
	if method := strings.ToLower(o.attributes["COMPMSG"]); strings.Contains(method, "zlibfast") {
		c.Compression = "zlibfast"
	} else if strings.Contains(method, "zlibhigh") {
		c.Compression = "zlibhigh"
	}
	im.nameWhatEnds(o)
	if o.is("CONVERT", "YES") {
		c.converts = true
		im.lacks("xmitqs.%s.channel.convert: the target's CCSID, from its DISPLAY QMGR CCSID, since the channel has CONVERT(YES)", name)
	}
	if o.is("PROPCTL", "NONE") {
		c.Properties = "none"
	}
	if !o.is("NETPRTY", "", "0") {
		im.leftOut(o, "its NETPRTY; use the routes' priority")
	}
	return c
}

// nameWhatEnds remarks on a channel's exits, and on its other settings that have no counterpart.
func (im *importer) nameWhatEnds(o *object) {
	for _, attribute := range strings.Fields("MSGEXIT RCVEXIT SCYEXIT SENDEXIT LOCLADDR CERTLABL USERID") {
		if !o.is(attribute, "") {
			im.leftOut(o, "its %s(%s), which is not carried over", attribute, o.attributes[attribute])
		}
	}
}

func (im *importer) addSenders() {
	for _, o := range im.objects.sorted("CHANNEL") {
		switch name := o.attributes["XMITQ"]; {
		case o.is("CHLTYPE", "CLUSSDR", "CLUSRCVR"):
		case !o.is("CHLTYPE", "SDR", "SVR"):
			im.leftOut(o, "it is not a sender")
		case im.file.Xmitqs[name] != nil:
			im.leftOut(o, "another channel already serves %s", name)
			im.nameWhatEnds(o)
		case im.named(o, name):
			im.addXmitq(name, o)
		}
	}
}

func (im *importer) addLocalQueues() {
	for _, o := range im.objects.sorted("QLOCAL") {
		switch {
		case o.is("USAGE", "XMITQ"):
			if im.named(o, o.name) {
				im.addXmitq(o.name, &object{})
			}
		case im.file.RoutedQueues[o.name] != nil: // a listing showed it as a cluster queue too
		case isClustered(o):
			im.leftOut(o, "it is in a cluster, but its file defines no CLUSRCVR channel that leads to it")
		case o.attributes["BOQNAME"] != "":
			im.leftOut(o, "a local queue stays on its queue manager, with its backout queue %s; reach both through home", o.attributes["BOQNAME"])
		default:
			im.leftOut(o, "a local queue stays on its queue manager; reach it through home")
		}
	}
}

func (im *importer) addModels() {
	for _, o := range im.objects.sorted("QMODEL") {
		switch {
		case o.is("DEFTYPE", "PERMDYN", "SHAREDYN"):
			im.leftOut(o, "the gateway makes only temporary queues; reach it through home")
		case im.file.has(o.name):
			im.leftOut(o, "another queue has its name")
		case im.named(o, o.name):
			im.file.ModelQueues[o.name] = &model{o.attributes["DESCR"], im.number(o, "MAXDEPTH", defaultMaxDepth, 1, 999_999_999), im.number(o, "MAXMSGL", 0, 1, mq.MaxMessage)}
			im.lacks("a way for replies to reach the gateway's temporary queues from %s; or remove that, so that home makes them", o.name)
		}
	}
}

func (im *importer) addXmitq(name string, sender *object) {
	if im.file.Xmitqs[name] != nil {
		return
	}
	q := cmp.Or(im.objects[objectKey{"QLOCAL", name}], &object{})
	x := &xmitq{
		Description: q.attributes["DESCR"], Put: putOf(q), Channel: im.channelOf(sender, name, im.Svrconn, sender.attributes["CONNAME"]),
		MaxDepth: im.number(q, "MAXDEPTH", defaultMaxDepth, 1, 999_999_999), MaxMessageSize: im.number(q, "MAXMSGL", 0, 1, mq.MaxMessage),
	}
	if im.cluster.receivers[name] == sender && q.attributes == nil {
		x.MaxDepth = 0 // a cluster's transmission queue has no practical limit
	}
	x.Channel.BatchSize = im.number(sender, "BATCHSZ", defaultBatchSize, 1, 9999)
	x.Channel.Context = "keep"
	im.file.Xmitqs[name] = x
}

func (im *importer) addRemoteQueues(groups groups) {
	for _, o := range im.objects.sorted("QREMOTE") {
		r := route{Xmitq: o.attributes["XMITQ"], RemoteQueue: o.attributes["RNAME"], RemoteQMgr: o.attributes["RQMNAME"]}
		if alias := im.objects[objectKey{"QREMOTE", r.RemoteQMgr}]; alias != nil && alias.is("RNAME", "") && r.Xmitq == "" {
			r.Xmitq, r.RemoteQMgr = alias.attributes["XMITQ"], alias.attributes["RQMNAME"]
		}
		via := cmp.Or(r.Xmitq, im.xmitqFor(r.RemoteQMgr))
		switch {
		case r.RemoteQueue == "":
			im.leftOut(o, "with no RNAME it is a queue manager alias; routes name their queue managers themselves")
		case !im.named(o, o.name, r.RemoteQueue, r.RemoteQMgr, via):
		case im.file.has(o.name) || o.name == via || im.file.RemoteQueues[via] != nil:
			im.leftOut(o, "a transmission queue and a remote queue would share a name")
		case r.Xmitq == "" && groups[r.RemoteQMgr] != nil:
			im.file.RoutedQueues[o.name] = im.queueOf(o)
			im.file.RoutedQueues[o.name].Routes = groups[r.RemoteQMgr].routesTo(r.RemoteQueue)
		default:
			im.addXmitq(via, &object{})
			r.Xmitq = via
			im.file.RemoteQueues[o.name] = im.queueOf(o)
			im.file.RemoteQueues[o.name].Route = r
		}
	}
}

// xmitqFor is MQ's rule for a remote queue that names no transmission queue.
func (im *importer) xmitqFor(qmgr string) string {
	if self := im.objects[objectKey{"QMGR", ""}]; self != nil && im.file.Xmitqs[qmgr] == nil {
		return cmp.Or(self.attributes["DEFXMITQ"], qmgr)
	}
	return qmgr
}

func (im *importer) addAliases() {
	for _, o := range im.objects.sorted("QALIAS") {
		switch target := o.attributes["TARGET"]; {
		case o.is("TARGTYPE", "TOPIC") || im.file.RemoteQueues[target] == nil && im.file.RoutedQueues[target] == nil:
			im.leftOut(o, "its target %s is not an imported queue", target)
		case im.file.has(o.name):
			im.leftOut(o, "another queue has its name")
		case im.named(o, o.name):
			alias := im.queueOf(o)
			if alias.DefaultPriority != 0 {
				im.leftOut(o, "its DEFPRTY; the target's applies")
			}
			alias.Target = target
			alias.DefaultPriority = 0
			im.file.Aliases[o.name] = alias
		}
	}
}
