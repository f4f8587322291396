package mqsc

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// This file is MQSC's meaning: commands to the objects that a queue manager would have after them.

var synonyms = map[string]string{
	"DEF": "DEFINE", "ALT": "ALTER", "QL": "QLOCAL", "QR": "QREMOTE", "QA": "QALIAS", "QM": "QMODEL", "CHL": "CHANNEL", "TARGQ": "TARGET",
}

var verbs = strings.Fields("ARCHIVE BACKUP CLEAR DIS DISPLAY MOVE PING PURGE RECOVER REFRESH RESET RESOLVE RESUME RVERIFY SET STA START STOP SUSPEND")

// defaultObjects supply the attributes that a definition leaves out. A script may alter them.
var defaultObjects = map[string]string{
	"QLOCAL": "SYSTEM.DEFAULT.LOCAL.QUEUE", "QREMOTE": "SYSTEM.DEFAULT.REMOTE.QUEUE", "QALIAS": "SYSTEM.DEFAULT.ALIAS.QUEUE", "QMODEL": "SYSTEM.DEFAULT.MODEL.QUEUE",
	"CHANNELCLUSRCVR": "SYSTEM.DEF.CLUSRCVR", "CHANNELCLUSSDR": "SYSTEM.DEF.CLUSSDR",
	"CHANNELSDR": "SYSTEM.DEF.SENDER", "CHANNELSVR": "SYSTEM.DEF.SERVER", "CHANNELCLNTCONN": "SYSTEM.DEF.CLNTCONN",
}

type objectKey struct{ kind, name string }

type object struct {
	objectKey
	place      string // file:line of its last command
	attributes map[string]string
}

func (o *object) String() string { return fmt.Sprintf("%s: %s(%s)", o.place, o.kind, o.name) }

func (o *object) is(attribute string, values ...string) bool {
	return slices.Contains(values, strings.ToUpper(o.attributes[attribute]))
}

// objects is a queue manager's definitions.
type objects map[objectKey]*object

func (all objects) sorted(kind string) []*object {
	return slices.SortedFunc(func(yield func(*object) bool) {
		for _, o := range all {
			if o.kind == kind && !strings.HasPrefix(o.name, "SYSTEM.") && !yield(o) {
				return
			}
		}
	}, func(a, b *object) int { return cmp.Compare(a.name, b.name) })
}

var (
	errNotRouting = errors.New("it does not bear on routing")
	errEnd        = errors.New("runmqsc reads nothing after it")
)

// rules are what SET defines that changes who may connect, or what a message looks like.
var rules = map[string]string{
	"CHLAUTH": "channel rules are not carried over; write them under users and inbound",
	"AUTHREC": "authorities are not carried over; write them under users",
	"POLICY":  "the gateway does not sign or encrypt by an AMS policy; keep that queue's applications on their queue manager",
}

// apply carries out one command, or says why it was left out.
func (all objects) apply(place string, command []parameter) error {
	for i := range command {
		command[i].keyword = cmp.Or(synonyms[command[i].keyword], command[i].keyword)
	}
	verb := command[0].keyword
	if len(command) > 2 && strings.HasSuffix(command[1].keyword, "REPLACE") { // z/OS's samples put it before the object
		command[1], command[2] = command[2], command[1]
	}
	switch {
	case verb == "END" || verb == "EXIT" || verb == "QUIT":
		return errEnd
	case verb == "SET" && len(command) > 1 && rules[command[1].keyword] != "":
		return errors.New(rules[command[1].keyword])
	case slices.Contains(verbs, verb):
		return errNotRouting
	case verb != "DEFINE" && verb != "ALTER" && verb != "DELETE" || len(command) < 2:
		return errors.New("it is not an MQSC command; if it continues the line before, end that with +")
	}
	key, given := objectKey{command[1].keyword, command[1].value}, map[string]string{}
	for _, p := range command[2:] {
		given[p.keyword] = p.value
	}
	if err := checkKeywords(key.kind, command[2:]); err != nil && verb != "DELETE" {
		return err
	}
	if strings.EqualFold(given["CHLTYPE"], "CLNTCONN") || strings.EqualFold(given["CHLTABLE"], "CLNTTBL") {
		key.kind = "CLNTCONN" // it shares its name with a server-connection channel
	}
	_, replace := given["REPLACE"]
	existing := all[key]
	switch {
	case !slices.Contains([]string{"QLOCAL", "QREMOTE", "QALIAS", "QMODEL", "CHANNEL", "CLNTCONN", "QMGR"}, key.kind):
		return errNotRouting
	case verb == "DELETE":
		delete(all, key)
		return nil
	case verb == "DEFINE" && existing != nil && !replace:
		return fmt.Errorf("it is already defined at %s, and REPLACE is not given", existing.place)
	case verb == "ALTER" && existing == nil && key.kind != "QMGR" && !strings.HasPrefix(key.name, "SYSTEM."):
		return errors.New("no earlier command defines it")
	}
	base := existing
	if verb == "DEFINE" {
		var err error
		if base, err = all.modelFor(key.kind, given); err != nil {
			return err
		}
	}
	next := &object{key, place, map[string]string{}}
	if base != nil {
		maps.Copy(next.attributes, base.attributes)
	}
	maps.Copy(next.attributes, given)
	all[key] = next
	return nil
}

func (all objects) modelFor(kind string, given map[string]string) (*object, error) {
	like := given["LIKE"]
	if model := all[objectKey{kind, like}]; model != nil || strings.HasPrefix(like, "SYSTEM.") {
		return model, nil
	}
	if like != "" {
		return nil, fmt.Errorf("it is LIKE(%s), which no earlier command defines", like)
	}
	return all[objectKey{kind, defaultObjects[strings.Replace(kind, "CLNTCONN", "CHANNEL", 1)+strings.ToUpper(given["CHLTYPE"])]}], nil
}
