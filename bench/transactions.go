package main

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/zmqdr/zmqdr/internal/mq"
	"github.com/zmqdr/zmqdr/internal/protocol/client"
	"github.com/zmqdr/zmqdr/internal/protocol/wire"
	"github.com/zmqdr/zmqdr/test/rig"
)

// transactions compares the ways to commit, with one put here in each unit of work.
func transactions(s *scenario) {
	gateway := storing(s)
	plain := contender{"plain", func(s *scenario) sender {
		conn := dial(s, gateway)
		return thenCommit(conn, senderTo(open(s, conn, "RQ", mq.OpenOutput), mq.PutSyncpoint))
	}}
	rates := interleave(s, "commits", entrant{plain, 16}, entrant{twoPhases(gateway), 16}, entrant{spanning(s, "mixed_units: at_least_once"), 16}, entrant{spanning(s, "sync_queue: SYNC"), 16})
	s.atLeast("two-phase commits, as a ratio to plain ones", rates[1].Median/rates[0].Median, 0.4)
	s.figure("atomic spanning units, as a ratio to at_least_once", rates[3].Median/rates[2].Median)
}

func thenCommit(conn *client.Conn, puts ...sender) sender {
	return func(body []byte) error {
		for _, put := range puts {
			if err := put(body); err != nil {
				return err
			}
		}
		return conn.Commit()
	}
}

func twoPhases(gateway *rig.Node) contender {
	return contender{"XA", func(s *scenario) sender {
		conn := dial(s, gateway)
		put := senderTo(open(s, conn, "RQ", mq.OpenOutput), mq.PutSyncpoint)
		return func(body []byte) error {
			xid := wire.XID{Format: 1, Global: mq.RandomID().String()}
			xa := func(call wire.Type, flags int32) error {
				if code, err := conn.XA(call, flags, xid); code != mq.XAOK {
					return cmp.Or(err, fmt.Errorf("%s gave %d", call, code))
				}
				return nil
			}
			return errors.Join(xa(wire.TypeXAStart, 0), put(body), xa(wire.TypeXAEnd, mq.XASuccess), xa(wire.TypeXAPrepare, 0), xa(wire.TypeXACommit, 0))
		}
	}}
}

// spanning also puts at home in each unit.
func spanning(s *scenario, setting string) contender {
	home := fmt.Sprintf("home: {channel: {svrconn: %s, conname: %q}, %s}", rig.Channel, s.node("HOME", rig.TargetRoutes).Address, setting)
	gateway := s.node("GW", rig.Routes{Addresses: []string{rig.FreeAddress()}, Xmitq: noDepthLimit, Rest: home})
	return contender{setting, func(s *scenario) sender {
		conn := dial(s, gateway)
		return thenCommit(conn, senderTo(open(s, conn, "RQ", mq.OpenOutput), mq.PutSyncpoint), senderTo(open(s, conn, "EVENTS", mq.OpenOutput), mq.PutSyncpoint))
	}}
}
