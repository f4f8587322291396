package xmitq

import (
	"bytes"
	"context"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/zmqdr/zmqdr/xmitq/internal/sealed"
)

// answering has a store answer until the test ends.
func answering(t *testing.T, s *Store, answer func(context.Context, []byte) []byte) {
	var worker sync.WaitGroup
	worker.Go(func() { s.Answer(t.Context(), answer) })
	t.Cleanup(worker.Wait)
}

func echo(_ context.Context, request []byte) []byte { return request }

func listed(s *Store) Listing { return Listing{ID: s.ID(), Epoch: s.Epoch()} }

func TestEachOfManyCommandsRunsOnce(t *testing.T) {
	t.Parallel()
	db := newDatabase(t)
	url := db.Pooler(t, freeAddress(t), "transaction")
	asker, holder := create(t, join(t, url)), create(t, join(t, url))
	db.Do("INSERT INTO zmqdr_commands VALUES ('of a dead caller', 'gone', 1, '', now() - interval '2 minutes')")
	const commands = 30
	var runs atomic.Int32
	answering(t, holder, func(_ context.Context, request []byte) []byte {
		runs.Add(1)
		return request
	})
	var callers sync.WaitGroup
	for i := range commands {
		callers.Go(func() {
			answer, err := asker.Ask(t.Context(), listed(holder), fmt.Append(nil, i))
			if err != nil || string(answer) != fmt.Sprint(i) {
				t.Errorf("command %d got %q, %v", i, answer, err)
			}
		})
	}
	callers.Wait()
	if runs.Load() != commands {
		t.Errorf("%d commands ran %d times", commands, runs.Load())
	}
	if left := db.Ask("SELECT count(*) FROM zmqdr_commands"); left != "0" {
		t.Errorf("%s commands are left", left)
	}
}

func TestNoCommandRunsLate(t *testing.T) {
	t.Parallel()
	db := newDatabase(t)
	asker, holder := create(t, join(t, db.URL())), create(t, join(t, db.URL()))
	// The first is of a caller that has died, and the second for an earlier owner.
	db.Do(fmt.Sprintf(`INSERT INTO zmqdr_commands VALUES ('a', '%[1]s', %[2]d, '\x0061', now()), ('b', '%[1]s', %[2]d - 1, '\x0062', 'infinity')`, holder.ID(), holder.Epoch()))
	caller, giveUp := context.WithCancel(t.Context())
	var waiting sync.WaitGroup
	waiting.Go(func() { _, _ = asker.Ask(caller, listed(holder), []byte("given up")) })
	await(t, "a command that could run", func() bool {
		return db.Ask("SELECT count(*) FROM zmqdr_commands WHERE id <> 'b' AND expires > now()") == "1"
	})
	giveUp()
	waiting.Wait()
	answering(t, holder, func(_ context.Context, request []byte) []byte {
		if string(request) != "in time" {
			t.Errorf("%q ran", request)
		}
		return nil
	})
	_, err := asker.Ask(t.Context(), listed(holder), []byte("in time"))
	must(t, err)
}

func TestACommandEndsWhenItsCallerGivesUp(t *testing.T) {
	t.Parallel()
	db := newDatabase(t)
	asker, holder := create(t, join(t, db.URL())), create(t, join(t, db.URL()))
	caller, giveUp := context.WithCancel(t.Context())
	var ended atomic.Bool
	answering(t, holder, func(ctx context.Context, _ []byte) []byte {
		giveUp()
		<-ctx.Done()
		ended.Store(true)
		return nil
	})
	if _, err := asker.Ask(caller, listed(holder), nil); err == nil || !strings.Contains(err.Error(), "may have") {
		t.Errorf("after giving up: %v", err)
	}
	await(t, "the command to end", ended.Load)
}

func TestACallerWaitsWhileTheHolderWorks(t *testing.T) {
	if !*slow {
		t.Skip("it outlasts a caller's patience twice; give -slow")
	}
	t.Parallel()
	db := newDatabase(t)
	asker, holder := create(t, join(t, db.URL())), create(t, join(t, db.URL()))
	answering(t, holder, func(ctx context.Context, _ []byte) (answer []byte) {
		for range 2 {
			_, err := asker.Ask(ctx, Listing{ID: "nobody"}, nil)
			answer = fmt.Appendln(answer, err)
		}
		return answer
	})
	if answer, err := asker.Ask(t.Context(), listed(holder), nil); bytes.Count(answer, []byte("will not carry")) != 2 {
		t.Errorf("got %q, %v", answer, err)
	}
}

func TestCommandsAreSealed(t *testing.T) {
	t.Parallel()
	db, old, next := newDatabase(t), NewKey(), NewKey()
	member := func(lines string) *Store {
		p := join(t, db.URL())
		p.keys, _ = sealed.ParseKeys([]byte(lines)) // nil for none
		s := create(t, p)
		answering(t, s, echo)
		return s
	}
	plain, before, rotated := member(""), member(old), member(next+"\n"+old)
	db.Do("ALTER TABLE zmqdr_commands ADD CHECK (position('secret' IN request || coalesce(answer, '')) = 0)")
	if answer, err := before.Ask(t.Context(), listed(rotated), []byte("secret")); string(answer) != "secret" {
		t.Errorf("during a rotation: %q, %v", answer, err)
	}
	for _, pair := range [][2]*Store{{plain, before}, {before, plain}, {rotated, before}} {
		if _, err := pair[0].Ask(t.Context(), listed(pair[1]), []byte("hello")); err == nil || !strings.Contains(err.Error(), "its key differs") {
			t.Errorf("from key %q to %q: %v", pair[0].KeyID(), pair[1].KeyID(), err)
		}
	}
	if _, err := plain.Ask(t.Context(), listed(plain), []byte("secret")); err == nil {
		t.Error("the check does not see a plain request")
	}
}
