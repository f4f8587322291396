package xmitq

import (
	"fmt"
	"math/rand/v2"
	"testing"
)

func idNumbered(n int) [24]byte { return [24]byte{1, byte(n), byte(n >> 8)} }

func putWithIDs(t *testing.T, u *Unit, to Target, id, correl int, priority int32) {
	p := newPut(to, id, 10, priority)
	p.Descriptor.MsgID, p.Descriptor.CorrelID = idNumbered(id), idNumbered(correl)
	must(t, u.Put(p))
}

// Each search is kept throughout, as by a get that waits, while messages come, are taken, return
// and are swept.
func TestASearchFindsWhatReadingEverythingFinds(t *testing.T) {
	const correls = 150
	dir, random := t.TempDir(), rand.New(rand.NewPCG(1, 2))
	s := open(t, dir)
	defer func() { must(t, s.Close()) }()
	searches, holder, next, found := map[int]*Search{}, s.Begin(), 0, 0
	for step := range 1500 {
		q, correl := s.Queue("Q"), random.IntN(correls)
		if searches[correl] == nil {
			searches[correl] = &Search{CorrelID: idNumbered(correl)}
		}
		switch action := random.IntN(20); {
		case step%500 == 499:
			holder.Release()
			must(t, s.Close())
			s = open(t, dir)
			holder = s.Begin()
			clear(searches)
			continue
		case action < 2:
			u := s.Begin()
			for range 1 + random.IntN(12) {
				putWithIDs(t, u, Target{Queue: q}, next, random.IntN(correls), random.Int32N(2))
				next++
			}
			must(t, u.Commit())
		case action == 2:
			holder.Backout()
		case action == 3:
			must(t, holder.Commit())
		case action < 15:
			_, err := holder.Take(q, Selector{Search: searches[correl]})
			must(t, err)
		}
		want := readable(t, q, Selector{Match: func(m *Message) bool { return m.Descriptor.CorrelID == idNumbered(correl) }})
		same(t, fmt.Sprint("step ", step), readable(t, q, Selector{Search: searches[correl]}), want)
		if len(want) > 0 {
			m, err := q.Browse(Selector{Search: &Search{MsgID: idNumbered(want[0])}})
			must(t, err)
			same(t, "by MsgId and then by token", readable(t, q, Selector{Search: &Search{Token: m.Token()}}), want[:1])
			found++
		}
	}
	holder.Release()
	same(t, "many searches found something", found > 300, true)
}

func TestASearchReadsOnlyItsMessagesPage(t *testing.T) {
	d := newDevice(1)
	s, err := d.start()
	must(t, err)
	s.stop()
	defer func() { must(t, s.Close()) }()
	q, u := s.Queue("Q"), s.Begin()
	for id := range 300 {
		putWithIDs(t, u, Target{Queue: q}, id, id+1000, 0)
	}
	putWithIDs(t, u, Target{s.Queue("X"), Address{Queue: "FAR"}}, 0, 0, 0)
	must(t, u.Commit())
	must(t, s.sweeper.saveAll())
	d.reads = 0
	same(t, "by MsgId", readable(t, q, Selector{Search: &Search{MsgID: idNumbered(299)}}), []int{299})
	same(t, "by CorrelId", readable(t, q, Selector{Search: &Search{CorrelID: idNumbered(1200)}}), []int{200})
	same(t, "an id that is not there", readable(t, q, Selector{Search: &Search{CorrelID: idNumbered(7)}}), []int{})
	same(t, "pages read, of five", d.reads, 2)
	same(t, "a transmission queue is searched too", readable(t, s.Queue("X"), Selector{Search: &Search{MsgID: idNumbered(0)}}), []int{0})
	for l := range s.Queue("X").lanes.from(nil) {
		same(t, "its page keeps ids", l.pages[0].ids != nil, false)
	}
}

func TestReadingManyAddressesLooksAtEachOnlyAFewTimes(t *testing.T) {
	const addresses = 1000
	s := open(t, t.TempDir())
	defer func() { must(t, s.Close()) }()
	q, u := s.Queue("X"), s.Begin()
	for id := range addresses {
		put(t, u, Target{q, Address{Queue: fmt.Sprint("AMQ.", id)}}, id, 1, 0)
	}
	must(t, u.Commit())
	looks := 0
	same(t, "order", readable(t, q, Selector{Skip: func(Address) bool { looks++; return false }}), every(0, addresses, 1))
	if looks > 5*addresses {
		t.Error("looks at an address:", looks)
	}
}
