// Package capture writes and reads MQ traffic as text, one segment a line: C for the client or S for
// the server, the segment's type, and its bytes in hexadecimal. A line that starts with # is a comment.
package capture

import (
	"bytes"
	"cmp"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/zmqdr/zmqdr/internal/protocol/link"
	"github.com/zmqdr/zmqdr/internal/protocol/wire"
)

// connectionMark starts each connection's lines, in a capture that has several.
const connectionMark = "# connection"

// Segment is one line.
type Segment struct {
	wire.Segment
	FromServer bool
	Raw        []byte
}

// Capture is some connections' segments, each in their order.
type Capture struct {
	Comments    []string
	Connections [][]Segment
}

// Parse reads a capture.
func Parse(text string) (*Capture, error) {
	c, number := &Capture{}, 0
	for line := range strings.Lines(text) {
		words := strings.Fields(line)
		number++
		switch {
		case len(words) == 0:
		case strings.HasPrefix(line, connectionMark):
			c.Connections = append(c.Connections, nil)
		case line[0] == '#':
			c.Comments = append(c.Comments, strings.TrimSpace(line[1:]))
		default:
			s, err := parseSegment(words)
			if err != nil {
				return nil, fmt.Errorf("line %d: %w", number, err)
			}
			if len(c.Connections) == 0 {
				c.Connections = append(c.Connections, nil)
			}
			last := &c.Connections[len(c.Connections)-1]
			*last = append(*last, s)
		}
	}
	return c, nil
}

func parseSegment(words []string) (s Segment, err error) {
	if len(words) != 3 || words[0] != "C" && words[0] != "S" {
		return s, errors.New("it is not C or S, a type and a segment")
	}
	if s.Raw, err = hex.DecodeString(words[2]); err != nil || len(s.Raw) < wire.PrefixLength {
		return s, errors.New("the segment is not in hexadecimal, or is cut short")
	}
	if length, err := wire.SegmentLength(s.Raw); err != nil || length != len(s.Raw) {
		return s, cmp.Or(err, fmt.Errorf("the segment says that it has %d bytes, and has %d", length, len(s.Raw)))
	}
	s.FromServer = words[0] == "S"
	s.Segment, err = wire.ParseSegment(s.Raw)
	return s, err
}

func (c *Capture) String() string {
	var text strings.Builder
	for _, comment := range c.Comments {
		fmt.Fprintln(&text, "#", strings.Join(strings.Fields(comment), " "))
	}
	for n, segments := range c.Connections {
		fmt.Fprintln(&text, connectionMark, n+1)
		for _, s := range segments {
			side := "C"
			if s.FromServer {
				side = "S"
			}
			fmt.Fprintf(&text, "%s %s %x\n", side, strings.ReplaceAll(strings.TrimPrefix(s.Type.String(), "MQ"), " ", "_"), s.Raw)
		}
	}
	return text.String()
}

// Recorder collects the segments of a client's connections. The zero value is ready for use.
type Recorder struct {
	mu          sync.Mutex
	links       []*link.Conn
	connections [][]Segment
}

// Tap is a [link.Tap]. It zeroes the users and passwords of a login.
func (r *Recorder) Tap(c *link.Conn, sent bool, s wire.Segment) {
	s.Body = bytes.Clone(s.Body)
	const uidSecretsAt, cautSecretsAt = 4, 24
	switch s.Type {
	case wire.TypeUserID:
		clear(s.Body[uidSecretsAt:])
	case wire.TypeCredentials:
		// The lengths go too, and the segment's own with them, since they would give away the password's.
		const lengthsAt = 8
		s.Body = s.Body[:cautSecretsAt]
		clear(s.Body[lengthsAt:])
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	at := slices.Index(r.links, c)
	if at < 0 {
		at = len(r.links)
		r.links = append(r.links, c)
		r.connections = append(r.connections, nil)
	}
	r.connections[at] = append(r.connections[at], Segment{s, !sent, s.Append(nil)})
}

// Capture returns what has been recorded.
func (r *Recorder) Capture(comments ...string) *Capture {
	r.mu.Lock()
	defer r.mu.Unlock()
	return &Capture{Comments: comments, Connections: slices.Clone(r.connections)}
}
