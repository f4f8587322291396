package transport

import (
	"bytes"
	"crypto/tls"
	"errors"
	"io"
	"net"

	"github.com/zmqdr/zmqdr/conf"
	"github.com/zmqdr/zmqdr/internal/mq"
	"github.com/zmqdr/zmqdr/internal/mqtls"
	"github.com/zmqdr/zmqdr/internal/protocol/link"
	"github.com/zmqdr/zmqdr/internal/protocol/wire"
)

const maxRounds = 5

// handshake takes a socket through TLS and the exchange of IDs, and starts its first conversation.
func (s *Socket) handshake(conn net.Conn) (err error) {
	site := s.server.Site
	file := site.File()
	s.admitted = s.server.sockets.Add(1) <= int64(file.Limits.Connections)
	if !s.admitted {
		s.server.sockets.Add(-1)
	}
	s.isSecure = file.Inbound.TLS != nil
	if file.Inbound.TLSChannels != nil {
		conn, s.isSecure = sniff(conn)
	}
	if s.isSecure {
		address := conn.RemoteAddr().String()
		if conn, err = s.secure(conn, file); err != nil {
			site.Audit.Info("refused", "address", address, "error", err)
			return err
		}
	}
	s.link = link.New(conn, s.server.Meter, ioTimeout)
	t := terms{
		qmgr: site.QMgr, qmgrID: site.QMgrID, heartbeat: int32(file.Inbound.Heartbeat.Seconds()), sharing: int32(file.Limits.Conversations),
		compression: file.Inbound.Compression, secure: s.isSecure, needsPassword: file.AsksForPasswords(),
		home: s.server.Home(),
	}
	for range maxRounds {
		if agreed, err := s.negotiate(&t, file); agreed || err != nil {
			return err
		}
	}
	return errors.New("the client would not agree to the gateway's terms")
}

// negotiate answers one proposal.
func (s *Socket) negotiate(t *terms, file *conf.File) (agreed bool, err error) {
	segment, err := s.link.Read()
	if err != nil {
		return false, err
	}
	var proposal wire.Initial
	if _, err := segment.Decode(&proposal); err != nil {
		return false, err
	}
	if status, cause := s.turnAway(&proposal, file); cause != nil {
		_ = s.link.Control(segment.With(wire.TypeStatus, wire.FlagError|wire.FlagCloseChannel), wire.Refusal(status)) // the cause matters more
		return false, cause
	}
	answer, header := t.answer(proposal), segment.With(wire.TypeInitial, 0)
	if answer.Objects() {
		header.Flags = wire.FlagError
	}
	if t.home != nil {
		header.BigEndian = t.home.BigEndian // a client goes on in the byte order that it is answered in
	}
	if err := s.link.Control(header, &answer); err != nil || answer.Objects() {
		return false, err
	}
	s.header, s.agreed = header, answer
	s.header.Framing = wire.Plain
	if answer.Sharing > 0 {
		s.header.Framing = wire.Multiplexed
	}
	s.link.Transmission, s.link.Compression = int(answer.MaxTransmission), answer.MessageCompression[0]
	s.start(firstConversation)
	return true, nil
}

// sniffed is a socket whose first byte has been looked at.
type sniffed struct {
	net.Conn
	whole io.Reader
}

func (s sniffed) Read(p []byte) (int, error) { return s.whole.Read(p) }

// sniff reports whether a client starts with TLS's handshake. A failure to read shows again at the next read.
func sniff(conn net.Conn) (_ net.Conn, isTLS bool) {
	const handshakeRecord = 0x16
	first := make([]byte, 1)
	n, _ := conn.Read(first)
	return sniffed{conn, io.MultiReader(bytes.NewReader(first[:n]), conn)}, first[0] == handshakeRecord
}

func (s *Socket) secure(conn net.Conn, file *conf.File) (net.Conn, error) {
	config, err := s.server.certificates.load(file.Inbound.TLS, s.server.Site.Log)
	if err != nil {
		return nil, err
	}
	if config.ClientCAs != nil && len(file.Users) == 0 {
		config.ClientAuth = tls.RequireAndVerifyClientCert
	}
	secure, err := mqtls.Server(s.ctx, conn, config)
	if err != nil {
		return nil, err
	}
	if chains := secure.ConnectionState().VerifiedChains; len(chains) > 0 {
		s.certificate = chains[0][0]
	}
	return secure, nil
}

func (s *Socket) turnAway(id *wire.Initial, file *conf.File) (status int32, cause error) {
	switch channel := mq.Trim(id.Channel[:]); {
	case id.Capabilities[0]&wire.CapClient == 0:
		return wire.StatusWrongChannelType, mq.ChannelConfigError.Because("channel %q is a sender; the gateway serves only clients", channel)
	case id.Level < wire.LevelOldest || id.MaxTransmission < wire.MinTransmission:
		return wire.StatusLevel, mq.ChannelConfigError.Because("level %d with segments of %d bytes is too little; use a newer client", id.Level, id.MaxTransmission)
	case !file.Inbound.Channels.Allow(channel):
		return wire.StatusNoChannel, mq.UnknownChannelName.Because("channel %q is not under inbound.channels", channel)
	case !s.isSecure && file.Inbound.TLS != nil && file.Inbound.TLSChannels.Allow(channel):
		return wire.StatusCipherSpec, mq.SSLInitializationError.Because("channel %q is under inbound.tls_channels, and the client does not use TLS", channel)
	case s.server.Site.Quiescing.Load():
		return wire.StatusQMgrEnding, mq.QMgrNotAvailable.Because("the gateway is quiescing")
	case !s.admitted:
		return wire.StatusChannelUnavailable, mq.ChannelNotAvailable.Because("limits.connections is %d and all are in use", file.Limits.Connections)
	}
	return 0, nil
}
