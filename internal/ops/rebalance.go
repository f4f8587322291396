package ops

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/zmqdr/zmqdr/gateway"
	"github.com/zmqdr/zmqdr/internal/ops/command"
	"github.com/zmqdr/zmqdr/internal/ops/display"
)

const (
	peerTimeout   = 5 * time.Second
	maxPeerStatus = 64 << 20
	betweenCounts = 250 * time.Millisecond
	// shareHolds is long enough to run rebalance on the other gateways.
	shareHolds = time.Minute
	// reconnectWait is bounded because an application that has ended looks like one that is on its way.
	reconnectWait = 10 * time.Second
)

// fleetShare is a rebalance that still holds.
type fleetShare struct {
	most  int
	peers []string
	until time.Time
}

// headcount is of movable applications. Those that are present and not settled are about to be sent on.
type headcount struct{ present, settled int }

func countHeads(applications []gateway.Application) (h headcount) {
	for _, a := range applications {
		if !a.Movable || a.Dismissed {
			continue
		}
		h.present++
		if !a.Leaving {
			h.settled++
		}
	}
	return h
}

func sum(counts []headcount) (total headcount) {
	for _, h := range counts {
		total.present += h.present
		total.settled += h.settled
	}
	return total
}

func peerHasRoom(counts []headcount, share int) bool {
	return slices.ContainsFunc(counts[1:], func(h headcount) bool { return h.settled < share })
}

func (o *Operator) rebalance(ctx context.Context, r command.Request, progress command.Progress) (command.Outcome, error) {
	counts, err := o.medianCount(ctx, r.Peers)
	if err != nil {
		return command.Outcome{}, err
	}
	total := sum(counts).present
	share := (total + len(counts) - 1) / len(counts)
	holds := max(shareHolds, r.Timeout)
	o.share.Store(&fleetShare{share, r.Peers, time.Now().Add(holds)})
	o.reviewShare(ctx)
	after, err := o.awaitSettled(ctx, r, progress, total, share)
	if err != nil {
		return command.Outcome{}, fmt.Errorf("%w; the share holds for %s from the start, and applications must be able to reach every peer", err, holds)
	}
	shed := max(counts[0].present-max(after[0].present, share), 0)
	outcome := command.Summary(shed, "%s moved away; of %d on %s, this one's share is %d", command.Counted(shed, "application"), total, command.Counted(len(counts), "gateway"), share)
	if missing := total - sum(after).settled; missing > 0 {
		outcome.Summary += "; " + command.Counted(missing, "application") + " ended or did not reconnect in time"
	}
	return outcome, nil
}

// awaitSettled also waits for the peers, so that the next gateway's rebalance does not count while
// applications are on their way.
func (o *Operator) awaitSettled(ctx context.Context, r command.Request, progress command.Progress, total, share int) (counts []headcount, err error) {
	lastMove := time.Now()
	err = await(ctx, r.Timeout, progress, func() (string, error) {
		if counts, err = o.countFleet(ctx, r.Peers); err != nil {
			return "", err
		}
		now := sum(counts)
		if now.present > now.settled {
			lastMove = time.Now()
		}
		switch {
		case counts[0].present > share && peerHasRoom(counts, share):
			return command.Counted(counts[0].present-share, "application") + " yet to leave, which none does in a unit of work", nil
		case now.settled < total && time.Since(lastMove) < reconnectWait:
			return command.Counted(total-now.settled, "application") + " yet to reach a gateway with room", nil
		}
		return "", nil
	})
	return counts, err
}

// reviewShare applies the share only while a peer has room, or a new application would be moved
// round and round. It goes on after the fleet is level, because IBM's client may reconnect again by
// itself, seconds after a move.
func (o *Operator) reviewShare(ctx context.Context) {
	share := o.share.Load()
	if share == nil || time.Now().After(share.until) {
		return
	}
	var period time.Duration
	switch counts, err := o.countFleet(ctx, share.peers); {
	case o.share.Load() != share: // a newer rebalance began meanwhile
		return
	case err != nil:
	case sum(counts).present > (share.most+1)*len(counts): // the fleet has outgrown it
		o.share.CompareAndSwap(share, nil)
	case peerHasRoom(counts, share.most):
		period = time.Until(share.until)
	}
	o.Gateway.Shed(share.most, period)
}

// medianCount outvotes one count that met an application between two gateways, and saw it on both
// or neither.
func (o *Operator) medianCount(ctx context.Context, peers []string) ([]headcount, error) {
	var samples [3][]headcount
	for i := range samples {
		if i > 0 {
			time.Sleep(betweenCounts)
		}
		var err error
		if samples[i], err = o.countFleet(ctx, peers); err != nil {
			return nil, err
		}
	}
	slices.SortStableFunc(samples[:], func(a, b []headcount) int { return sum(a).present - sum(b).present })
	return samples[1], nil
}

// countFleet counts on each gateway that takes applications, this one first. peers may include this one.
func (o *Operator) countFleet(ctx context.Context, peers []string) ([]headcount, error) {
	counts, seen := []headcount{countHeads(o.Gateway.Applications())}, map[string]bool{o.Store.ID(): true}
	for _, peer := range peers {
		d, err := fetchStatus(ctx, peer)
		if err != nil {
			withoutLogin := peer[strings.LastIndexByte(peer, '@')+1:]
			return nil, fmt.Errorf("peer %s: %w; give its --http address, or leave out a peer that is down", withoutLogin, err)
		}
		if !seen[d.Store.ID] && !d.Quiescing {
			seen[d.Store.ID], counts = true, append(counts, countHeads(d.Applications))
		}
	}
	return counts, nil
}

// StatusPath is where the HTTP port serves a [display.Snapshot].
const StatusPath = "/status.json"

func fetchStatus(ctx context.Context, peer string) (*display.Snapshot, error) {
	ctx, cancel := context.WithTimeout(ctx, peerTimeout)
	defer cancel()
	if !strings.Contains(peer, "://") {
		peer = "http://" + peer
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, strings.TrimSuffix(peer, "/")+StatusPath, nil)
	if err != nil {
		return nil, errors.New("that is not an address or a URL") // whose text may hold a password
	}
	request.Close = true
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	var d display.Snapshot
	if err := json.NewDecoder(io.LimitReader(response.Body, maxPeerStatus)).Decode(&d); err != nil || d.Store.ID == "" {
		return nil, fmt.Errorf("it answered %s, and not with a gateway's status", response.Status)
	}
	return &d, nil
}
