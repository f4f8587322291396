package ops

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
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

func (o *Operator) rebalance(ctx context.Context, r Request, progress Progress) (Outcome, error) {
	total, gateways, err := o.countFleet(ctx, r.Peers)
	if err != nil {
		return Outcome{}, err
	}
	before, share := movable(o.Gateway.Applications()), (total+gateways-1)/gateways
	o.Gateway.Shed(share, shareHolds)
	// Those on their way are counted nowhere, which would mislead the next gateway's rebalance.
	err = await(ctx, r.Timeout, progress, func() (string, error) {
		if surplus := movable(o.Gateway.Applications()) - share; surplus > 0 {
			return counted(surplus, "application") + " in the middle of a unit of work", nil
		}
		if now, _, err := o.countFleet(ctx, r.Peers); now < total || err != nil {
			return counted(total-now, "application") + " yet to reconnect", err
		}
		return "", nil
	})
	shed := max(before-share, 0)
	return summary(shed, "%s moved away; of %d on %s, this one's share is %d", counted(shed, "application"), total, counted(gateways, "gateway"), share), err
}

// countFleet counts movable applications, and the gateways that can take them. peers may include this one.
func (o *Operator) countFleet(ctx context.Context, peers []string) (total, gateways int, err error) {
	seen := map[string]bool{o.Store.ID(): true}
	total, gateways = movable(o.Gateway.Applications()), 1
	for _, peer := range peers {
		d, err := fetchStatus(ctx, peer)
		if err != nil {
			return 0, 0, fmt.Errorf("peer %s: %w; give its --http address, or leave out a peer that is down", peer, err)
		}
		if !seen[d.Store.ID] && !d.Quiescing {
			seen[d.Store.ID], total, gateways = true, total+movable(d.Applications), gateways+1
		}
	}
	return total, gateways, nil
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
