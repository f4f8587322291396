package postgres

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"
)

// A command is a row that its caller makes, polls and deletes. The holder of its store takes it by
// raising beats from 0, which can happen once, and only while the caller keeps it from expiring.

const (
	askEvery, takeEvery = 100 * time.Millisecond, 250 * time.Millisecond
	// commandLasts is how long a command stays valid after its caller last heard from the database.
	commandLasts = 3 * time.Second
	// commandPatience is how long a caller waits for a sign of life. It is the longer of the two, so
	// that a command which cannot be withdrawn has expired by then.
	commandPatience = 5 * time.Second
	// mostCommands is how many a store carries out at once. More wait for their turn.
	mostCommands = 8
)

// The ways in which a command goes unanswered.
var (
	errNotTaken   = errors.New("it did not answer, and will not carry the command out")
	errUnanswered = errors.New("it did not answer, and may have carried the command out")
)

// Term is how long each renewal makes the lease last.
func (s *Store) Term() time.Duration { return s.pool.options.Lease }

// commandRow is what a caller sees of its command.
type commandRow struct {
	Now      time.Time // by the database's clock
	Beats    int64
	Answered bool
	Answer   []byte
}

// askBriefly is ask with a caller's patience.
func (s *Store) askBriefly(ctx context.Context, use call) error {
	ctx, cancel := context.WithTimeoutCause(ctx, commandPatience, errors.New("the database is away"))
	defer cancel()
	return s.db.ask(ctx, use)
}

// Ask gives a command, under a new id, to whoever held a store when it was listed. It waits for the
// answer for as long as that one works on it.
func (s *Store) Ask(ctx context.Context, id string, to Listing, request []byte) ([]byte, error) {
	defer func() {
		// If this fails, the command expires, and any holder deletes it later.
		_ = s.askBriefly(context.WithoutCancel(ctx), exec("DELETE FROM zmqdr_commands WHERE id = $1", id))
	}()
	// It starts out expired, so an insert that the database gets to late does nothing.
	var rows []commandRow
	err := s.askBriefly(ctx, rowsInto(&rows, `
		INSERT INTO zmqdr_commands VALUES ($1, $2, $3, $4, clock_timestamp()) ON CONFLICT (id) DO UPDATE SET id = $1
		RETURNING clock_timestamp(), beats, false, answer`, id, to.ID, to.Epoch, request))
	if err != nil {
		return nil, fmt.Errorf("it was not asked: %w", err)
	}
	return s.awaitAnswer(ctx, id, rows[0])
}

func (s *Store) awaitAnswer(ctx context.Context, id string, last commandRow) ([]byte, error) {
	for heard := time.Now(); ; time.Sleep(askEvery) {
		// The expiry counts from the poll before, so one that is held up on its way revives nothing.
		var rows []commandRow
		err := s.askBriefly(ctx, rowsInto(&rows, `
			UPDATE zmqdr_commands SET expires = $2 WHERE id = $1
			RETURNING clock_timestamp(), beats, answer IS NOT NULL, answer`, id, last.Now.Add(commandLasts)))
		switch {
		case err != nil:
			return nil, fmt.Errorf("%w: %w", errUnanswered, err)
		case len(rows) == 0: // as after a failover
			return nil, errUnanswered
		case rows[0].Answered:
			return rows[0].Answer, nil
		case rows[0].Beats != last.Beats:
			heard = time.Now()
		}
		last = rows[0]
		if time.Since(heard) > commandPatience {
			if err := s.withdraw(ctx, id, last.Beats); err != nil {
				return nil, err
			}
		}
	}
}

// withdraw deletes a command and says what became of it. It returns nil if the holder has shown a
// sign of life after all.
func (s *Store) withdraw(ctx context.Context, id string, beats int64) error {
	var gone []struct{ ID string }
	err := s.askBriefly(ctx, rowsInto(&gone, "DELETE FROM zmqdr_commands WHERE id = $1 AND beats = $2 AND answer IS NULL RETURNING id", id, beats))
	switch {
	case err != nil:
		return fmt.Errorf("%w: %w", errUnanswered, err)
	case len(gone) == 0:
		return nil
	case beats == 0:
		return errNotTaken
	}
	return errUnanswered
}

// Answer carries out the commands for this holding of the store, until ctx ends and the last has
// returned. carryOut sees every note that was set before its command was given, and its context ends
// once the caller has given up.
func (s *Store) Answer(ctx context.Context, carryOut func(ctx context.Context, id string, request []byte) []byte) {
	var workers sync.WaitGroup
	defer workers.Wait()
	running := map[string]context.CancelFunc{}
	finished := make(chan string, mostCommands)
	tick := time.NewTicker(takeEvery)
	defer tick.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case id := <-finished:
			running[id]()
			delete(running, id)
			continue
		case <-tick.C:
		}
		wanted := s.takeCommands(ctx, slices.Collect(maps.Keys(running)))
		for id, cancel := range running {
			if !slices.ContainsFunc(wanted, func(c wantedCommand) bool { return c.ID == id }) {
				cancel()
			}
		}
		for _, c := range wanted {
			if running[c.ID] != nil {
				continue
			}
			work, cancel := context.WithCancel(ctx)
			running[c.ID] = cancel
			workers.Go(func() {
				answer := append([]byte{}, carryOut(work, c.ID, c.Request)...) // never null
				// If this fails, the beats stop, and the caller says that it got no answer.
				_ = s.askBriefly(ctx, exec("UPDATE zmqdr_commands SET answer = $2 WHERE id = $1", c.ID, answer))
				finished <- c.ID
			})
		}
	}
}

type wantedCommand struct {
	ID      string
	Request []byte
}

// takeCommands returns the running commands whose callers still wait, and takes new ones. It returns
// none unless it knows that in time. It also deletes what dead callers have left.
func (s *Store) takeCommands(ctx context.Context, running []string) (wanted []wantedCommand) {
	began := time.Now()
	ctx, cancel := context.WithTimeout(ctx, commandLasts)
	defer cancel()
	err := s.db.ask(ctx, rowsInto(&wanted, `
		WITH abandoned AS (
			DELETE FROM zmqdr_commands WHERE id IN (SELECT id FROM zmqdr_commands WHERE expires < now() - interval '1 minute' FOR UPDATE SKIP LOCKED)
		), fresh AS (
			SELECT id FROM zmqdr_commands WHERE store = $1 AND epoch = $2 AND beats = 0 AND expires > now() LIMIT $4
		)
		UPDATE zmqdr_commands SET beats = beats + 1
		WHERE (id = ANY ($3) OR beats = 0 AND id IN (TABLE fresh)) AND expires > clock_timestamp()
			AND EXISTS (SELECT FROM zmqdr_stores WHERE id = $1 AND epoch = $2)
		RETURNING id, request`, s.identity.ID, s.epoch, running, mostCommands-len(running)))
	if err == nil && len(wanted) > 0 {
		err = s.pool.ReadNotes(ctx)
	}
	if err != nil || time.Since(began) > commandLasts {
		return nil
	}
	return wanted
}
