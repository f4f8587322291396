package mqsc

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
)

// This file makes a routed queue of each cluster queue.

const defaultClusterWeight = 50

// cluster is what the sources say of a cluster's queue managers and queues.
type cluster struct {
	receivers map[string]*object    // the channel that leads to each queue manager, by its name
	instances map[string][]instance // by the queue's name
	hasFirst  bool                  // a member's file has been taken
}

// instance is a cluster queue on one queue manager.
type instance struct {
	*object
	qmgr string
}

// qmgrInHeading finds the name in what dmpmqcfg and runmqsc print first.
var qmgrInHeading = regexp.MustCompile(`(?:Queue manager name: *|Starting MQSC for queue manager )([\w./%]*\w)`)

func isClustered(o *object) bool { return o.attributes["CLUSTER"]+o.attributes["CLUSNL"] != "" }

func (all objects) channels(kind string) []*object {
	return slices.DeleteFunc(all.sorted("CHANNEL"), func(o *object) bool { return !o.is("CHLTYPE", kind) })
}

// qmgrOfChannel guesses the queue manager from a cluster channel's name. IBM advises CLUSTER.QMGR,
// and the older TO.QMGR fits too.
func (im *importer) qmgrOfChannel(o *object) string {
	name, found := strings.CutPrefix(o.name, o.attributes["CLUSTER"]+".")
	if !found {
		name = o.name[strings.IndexByte(o.name, '.')+1:]
	}
	im.lacks("a check that %s leads to queue manager %s, which is guessed from its name; correct remote_qmgr if not", o, name)
	return name
}

// addClusterMember takes one member's definitions. The first member is the one being replaced, so
// all of its other objects are imported too.
func (im *importer) addClusterMember(path, text string, own objects) {
	var qmgr string
	receivers := own.channels("CLUSRCVR")
	if heading := qmgrInHeading.FindStringSubmatch(text); heading != nil {
		qmgr = heading[1]
	} else {
		qmgr = im.qmgrOfChannel(receivers[0])
	}
	im.cluster.receivers[qmgr] = receivers[0]
	for _, o := range receivers[1:] {
		im.leftOut(o, "%s already leads to %s", receivers[0].name, qmgr)
	}
	for _, kind := range []string{"QLOCAL", "QALIAS", "QREMOTE"} {
		for _, o := range own.sorted(kind) {
			if isClustered(o) && (kind != "QREMOTE" || o.attributes["RNAME"] != "") {
				im.cluster.instances[o.name] = append(im.cluster.instances[o.name], instance{o, qmgr})
				delete(own, o.objectKey)
			}
		}
	}
	if im.cluster.hasFirst {
		im.omissions = append(im.omissions, fmt.Sprintf("left out: %s: all that is not in the cluster; only the first member's file gives that", path))
		maps.DeleteFunc(own, func(_ objectKey, o *object) bool { return !o.is("CHLTYPE", "CLUSSDR") })
	}
	im.cluster.hasFirst = true
	maps.Copy(im.objects, own)
}

// addClusterListings takes what DISPLAY CLUSQMGR and DISPLAY QCLUSTER show, where no member's own
// file has said it.
func (im *importer) addClusterListings() {
	for _, o := range im.objects.sorted("CLUSQMGR") {
		im.cluster.receivers[o.name] = cmp.Or(im.cluster.receivers[o.name], o)
		if o.is("SUSPEND", "YES") {
			im.lacks("zmqdr suspend %s, since it is suspended from the cluster", o.name)
		}
	}
	for _, o := range im.objects.sorted("QCLUSTER") {
		name, qmgr := o.attributes["QUEUE"], o.attributes["CLUSQMGR"]
		switch {
		case qmgr == "" || o.is("CLUSQT", "QMGR"):
			im.leftOut(o, "it is a queue manager alias, or the listing lacks its CLUSQMGR; use DISPLAY QCLUSTER(*) ALL")
		case !slices.ContainsFunc(im.cluster.instances[name], func(i instance) bool { return i.qmgr == qmgr }):
			im.cluster.instances[name] = append(im.cluster.instances[name], instance{o, qmgr})
		}
	}
}

func (im *importer) addCluster() {
	im.addClusterListings()
	known := map[string]bool{}
	for _, o := range im.cluster.receivers {
		known[cmp.Or(o.attributes["CHANNEL"], o.name)] = true
	}
	for _, o := range im.objects.channels("CLUSSDR") {
		if !known[o.name] {
			qmgr := im.qmgrOfChannel(o)
			im.cluster.receivers[qmgr] = cmp.Or(im.cluster.receivers[qmgr], o)
			im.lacks("the definitions of %s and of any other member, one file each: only they give their cluster queues, ranks and weights", qmgr)
		}
	}
	for _, qmgr := range slices.Sorted(maps.Keys(im.cluster.receivers)) {
		if o := im.cluster.receivers[qmgr]; im.named(o, qmgr) {
			im.addXmitq(qmgr, o)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(im.cluster.instances)) {
		im.addClusterQueue(name, im.cluster.instances[name])
	}
}

var binds = map[string]string{"NOTFIXED": "put", "GROUP": "group"}

func (im *importer) addClusterQueue(name string, instances []instance) {
	instances = slices.DeleteFunc(instances, func(i instance) bool {
		switch {
		case i.is("PUT", "DISABLED"):
			im.leftOut(i.object, "put is disabled on it; add a route to %s when that changes", i.qmgr)
		case im.file.has(name) || name == i.qmgr:
			im.leftOut(i.object, "another queue has its name")
		default:
			return !im.named(i.object, name, i.qmgr)
		}
		return true
	})
	if len(instances) == 0 {
		return
	}
	first := instances[0]
	q := im.queueOf(first.object)
	q.Bind = binds[strings.ToUpper(first.attributes["DEFBIND"])]
	var ranks, priorities []int
	for _, i := range instances {
		receiver := cmp.Or(im.cluster.receivers[i.qmgr], &object{})
		im.addXmitq(i.qmgr, receiver)
		// MQ compares the channels first, and the queues only among equals.
		both := func(attribute string) int {
			return 10*im.number(receiver, attribute, 0, 0, 9) + im.number(i.object, attribute, 0, 0, 9)
		}
		ranks = append(ranks, both("CLWLRANK"))
		priorities = append(priorities, both("CLWLPRTY"))
		q.Routes = append(q.Routes, route{Xmitq: i.qmgr, RemoteQueue: name, RemoteQMgr: i.qmgr, Weight: im.number(receiver, "CLWLWGHT", defaultClusterWeight, 1, 99)})
		if binds[strings.ToUpper(i.attributes["DEFBIND"])] != q.Bind || i.is("DEFPSIST", "YES") != q.Persistent {
			im.leftOut(i.object, "its DEFBIND and DEFPSIST; those on %s differ, and apply", first.qmgr)
		}
	}
	for n := range q.Routes {
		q.Routes[n].Rank, q.Routes[n].Priority = oneDigit(ranks, n), oneDigit(priorities, n)
	}
	im.file.RoutedQueues[name] = q
}

// oneDigit maps values[n] to a digit that keeps the values' order. Each has two digits, a
// channel's and a queue's. If only one of those is in use, it is kept as it is.
func oneDigit(values []int, n int) int {
	distinct := slices.Compact(slices.Sorted(slices.Values(values)))
	switch {
	case slices.Max(values) < 10:
		return values[n]
	case !slices.ContainsFunc(values, func(v int) bool { return v%10 != 0 }):
		return values[n] / 10
	}
	return max(slices.Index(distinct, values[n])-max(len(distinct)-10, 0), 0)
}
