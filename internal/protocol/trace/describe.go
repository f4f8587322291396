package trace

import (
	"fmt"
	"strings"

	"github.com/zmqdr/zmqdr/internal/field"
	"github.com/zmqdr/zmqdr/internal/mq"
	"github.com/zmqdr/zmqdr/internal/protocol/wire"
)

const shownBytes = 1024

// describe puts a segment on one line. It shows only fields that it names, so never a password.
func describe(s wire.Segment, bodies bool) string {
	parts, data := []string{s.Type.String()}, s.Body
	if s.Type.CarriesData() && s.Flags&wire.FlagFirst == 0 {
		parts = append(parts, fmt.Sprintf("continued bytes=%d", len(data)))
	} else {
		// A record at a time, since a reply that refuses may end after the first.
		for _, record := range wire.Records(s.Type) {
			rest, err := field.Decode(data, s.Format(), record)
			if err != nil {
				parts = append(parts, fmt.Sprintf("unread=%d", len(data)))
				data = nil
				break
			}
			parts = append(parts, describeRecord(record, &s.Header))
			data = rest
		}
	}
	if bodies && s.Type.CarriesData() && len(data) > 0 {
		parts = append(parts, fmt.Sprintf("data=%q", data[:min(len(data), shownBytes)]))
	}
	return strings.TrimSpace(strings.Join(parts, " "))
}

func describeRecord(record field.Record, h *wire.Header) string {
	reply := h.Type.IsReply()
	switch r := record.(type) {
	case *wire.Call:
		if reply && r.Reason != mq.OK {
			return fmt.Sprintf("handle=%d completion=%d reason=%v", r.Handle, r.Completion, r.Reason)
		}
		if reply {
			return fmt.Sprintf("handle=%d ok", r.Handle)
		}
		return fmt.Sprintf("handle=%d", r.Handle)
	case *wire.Connect:
		return fmt.Sprintf("qmgr=%q application=%q options=%#x flags=%#x", r.QMgr, mq.Trim(r.ApplName[:]), r.Options, r.Flags)
	case *wire.Open:
		return describeOpen(&r.Object, r.Options)
	case *wire.SPI:
		return describeSPI(r, h.Format())
	case *wire.Put:
		return describeMessage(&r.Descriptor, r.Options.Options, r.Length)
	case *wire.Put1:
		return fmt.Sprintf("object=%q %s", r.Object.Name, describeRecord(&r.Put, h))
	case *wire.Get:
		return fmt.Sprintf("wait=%d %s", r.Options.Wait, describeMessage(&r.Descriptor, r.Options.Options, r.Length))
	case *wire.Delivery:
		return fmt.Sprintf("handle=%d %s", r.Handle, describeMessage(&r.Descriptor, 0, r.Length))
	case *wire.Inquire:
		return fmt.Sprintf("selectors=%v values=%v", r.Selectors, r.Ints)
	case *wire.Stat:
		return fmt.Sprintf("succeeded=%d warned=%d failed=%d first_reason=%d", r.Succeeded, r.Warned, r.Failed, int32(r.Reason))
	}
	return describeControl(record)
}

func describeControl(record field.Record) string {
	switch r := record.(type) {
	case *wire.Initial:
		return fmt.Sprintf("level=%d channel=%q qmgr=%q product=%q ccsid=%d heartbeat=%d sharing=%d segment=%d compression=%d objections=%x",
			r.Level, mq.Trim(r.Channel[:]), r.QMgr, mq.Trim(r.Product[:]), r.CCSID, r.Heartbeat, r.Sharing, r.MaxTransmission, r.MessageCompression[0], r.Errors)
	case *wire.Status:
		return fmt.Sprintf("code=%#x", r.Code)
	case *wire.UserID:
		return fmt.Sprintf("user=%q", mq.Trim(r.User[:]))
	case *wire.Credentials:
		return fmt.Sprintf("type=%d user_length=%d", r.Type, len(r.User)) // where the user starts depends on the level
	case *wire.SocketAction:
		return fmt.Sprintf("conversation=%d action=%d", r.Conversation, r.Action)
	case *wire.Demand:
		return fmt.Sprintf("handle=%d options=%#x wait=%d flags=%#x", r.Handle, r.Options, r.Wait, r.Flags)
	case *wire.Notification:
		return fmt.Sprintf("handle=%d code=%d value=%d", r.Handle, r.Code, r.Value)
	}
	return ""
}

func describeOpen(o *wire.Object, options int32) string {
	return fmt.Sprintf("type=%d object=%q qmgr=%q options=%#x", o.Type, o.Name, o.QMgr, options)
}

func describeSPI(call *wire.SPI, format field.Format) string {
	var open wire.SPIOpen
	if _, err := field.Decode(call.Own.Content, format, &open); err == nil {
		return "open " + describeOpen(&open.Object, open.Options)
	}
	return fmt.Sprintf("verb=%d", call.Verb)
}

func describeMessage(d *mq.Descriptor, options, length int32) string {
	return fmt.Sprintf("options=%#x length=%d msg_id=%s format=%q ccsid=%d persistence=%d priority=%d",
		options, length, d.MsgID, mq.Trim(d.Format[:]), d.CCSID, d.Persistence, d.Priority)
}
