package fleet

import (
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/zmqdr/zmqdr/gateway/internal/mqi"
	"github.com/zmqdr/zmqdr/gateway/internal/transport"
	"github.com/zmqdr/zmqdr/internal/mq"
)

func TestWhichApplicationsShouldGo(t *testing.T) {
	f := New(&mqi.Site{})
	join := func(name string, movable bool, socket *transport.Socket) *Member {
		id := mq.ID{byte(len(f.members))}
		m := &Member{ID: id, Family: id, Application: name, Movable: movable, Since: time.Unix(int64(id[0]), 0), Conversation: &transport.Conversation{Socket: socket}}
		if err := f.Join(m); err != nil {
			t.Fatal(err)
		}
		return m
	}
	check := func(when string, want ...string) {
		var going []string
		for _, family := range f.Surplus(f.Families()) {
			going = append(going, family[0].Application)
		}
		if diff := cmp.Diff(want, going); diff != "" {
			t.Errorf("%s (-want +got):\n%s", when, diff)
		}
	}
	shared := &transport.Socket{}
	join("old", true, &transport.Socket{})
	join("young", true, &transport.Socket{})
	join("fixed", false, shared)
	join("on the fixed one's socket", true, shared)
	join("puts asynchronously", true, &transport.Socket{}).PutsAsync.Store(true)

	check("with no limit")
	f.Shed(3, time.Hour)
	check("keeping three", "young")
	f.Shed(3, 0)
	check("after the period")
	f.Quiesce(true)
	check("quiescing", "young", "old")
}
