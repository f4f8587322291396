package ops

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/zmqdr/zmqdr/gateway"
	"github.com/zmqdr/zmqdr/internal/mq"
)

const (
	peerTimeout   = 5 * time.Second
	maxPeerStatus = 64 << 20
	// shareHolds is long enough to run rebalance on the other gateways.
	shareHolds = 30 * time.Second
)

func movable(applications []gateway.Application) (n int) {
	for _, a := range applications {
		if a.Movable {
			n++
		}
	}
	return n
}

func (o *Operator) quiesce(ctx context.Context, r Request, progress Progress) (Outcome, error) {
	if o.Gateway.Quiesce(!r.Cancel); r.Cancel {
		return summary(0, "the gateway takes work again"), nil
	}
	if err := await(ctx, r.Timeout, progress, func() (string, error) { return o.Display().workLeft() }); err != nil {
		return Outcome{}, fmt.Errorf("%w; the gateway stays quiesced until zmqdr quiesce --cancel", err)
	}
	if err := o.Store.Sync(); err != nil {
		return Outcome{}, err
	}
	if r.Exit {
		o.Exit()
	}
	return summary(0, "the gateway is quiesced, and nothing is left in it"), nil
}

// workLeft fails once only what cannot drain by itself is left.
func (d *Display) workLeft() (string, error) {
	var draining, stuck []string
	note := func(c Contents, isStuck bool) {
		if text := c.Name + " holds " + counted(c.Depth, "message"); c.Depth > 0 && isStuck {
			stuck = append(stuck, text)
		} else if c.Depth > 0 {
			draining = append(draining, text)
		}
	}
	if n := movable(d.Applications); n > 0 {
		draining = append(draining, counted(n, "application")+" yet to move")
	}
	for _, x := range d.Xmitqs {
		note(x.Contents, x.Orphaned)
	}
	for _, c := range d.LocalQueues {
		note(c, c.Name == mq.DeadLetterQueue)
	}
	if len(draining) == 0 && len(stuck) > 0 {
		return "", fmt.Errorf("%s, which only zmqdr retry or purge will move", strings.Join(stuck, ", "))
	}
	return strings.Join(draining, ", "), nil
}

// fleetShare is a rebalance that still holds.
type fleetShare struct {
	most  int
	peers []string
	until time.Time
}

func (o *Operator) rebalance(ctx context.Context, r Request, progress Progress) (Outcome, error) {
	counts, err := o.countFleet(ctx, r.Peers)
	if err != nil {
		return Outcome{}, err
	}
	total := sum(counts)
	share := (total + len(counts) - 1) / len(counts)
	o.Gateway.Shed(share, shareHolds)
	o.share.Store(&fleetShare{share, r.Peers, time.Now().Add(shareHolds)})
	err = await(ctx, r.Timeout, progress, func() (string, error) {
		switch now, err := o.countFleet(ctx, r.Peers); {
		case err != nil:
			return "", err
		case now[0] > share:
			return counted(now[0]-share, "application") + " in the middle of a unit of work", nil
		case sum(now) < total: // counted nowhere, they would mislead the next gateway's rebalance
			return counted(total-sum(now), "application") + " yet to reconnect", nil
		}
		o.reviewShare(ctx)
		return "", nil
	})
	shed := max(counts[0]-share, 0)
	return summary(shed, "%s moved away; of %d on %s, this one's share is %d", counted(shed, "application"), total, counted(len(counts), "gateway"), share), err
}

// reviewShare ends a rebalance once no peer has room, or a new application would be moved round and round.
func (o *Operator) reviewShare(ctx context.Context) {
	share := o.share.Load()
	if share == nil {
		return
	}
	counts, err := o.countFleet(ctx, share.peers)
	holds := err == nil && time.Now().Before(share.until) && slices.ContainsFunc(counts[1:], func(n int) bool { return n < share.most })
	if !holds && o.share.CompareAndSwap(share, nil) {
		o.Gateway.Shed(0, 0)
	}
}

func sum(counts []int) (total int) {
	for _, n := range counts {
		total += n
	}
	return total
}

// countFleet counts the movable applications of each gateway that takes any, this one's first. peers may include this one.
func (o *Operator) countFleet(ctx context.Context, peers []string) ([]int, error) {
	counts, seen := []int{movable(o.Gateway.Applications())}, map[string]bool{o.Store.ID(): true}
	for _, peer := range peers {
		d, err := fetchStatus(ctx, peer)
		if err != nil {
			return nil, fmt.Errorf("peer %s: %w; give its --http address, or leave out a peer that is down", peer, err)
		}
		if !seen[d.Store.ID] && !d.Quiescing {
			seen[d.Store.ID], counts = true, append(counts, movable(d.Applications))
		}
	}
	return counts, nil
}

// StatusPath is where the HTTP port serves a [Display].
const StatusPath = "/status.json"

func fetchStatus(ctx context.Context, peer string) (*Display, error) {
	ctx, cancel := context.WithTimeout(ctx, peerTimeout)
	defer cancel()
	if !strings.Contains(peer, "://") {
		peer = "http://" + peer
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, strings.TrimSuffix(peer, "/")+StatusPath, nil)
	if err != nil {
		return nil, err
	}
	request.Close = true
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	var d Display
	if err := json.NewDecoder(io.LimitReader(response.Body, maxPeerStatus)).Decode(&d); err != nil || d.Store.ID == "" {
		return nil, fmt.Errorf("it answered %s, and not with a gateway's status", response.Status)
	}
	return &d, nil
}
