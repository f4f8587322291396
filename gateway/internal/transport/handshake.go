package transport

import (
	"crypto/tls"
	"errors"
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
	if s.admitted = s.server.sockets.Add(1) <= int64(file.Limits.Connections); !s.admitted {
		s.server.sockets.Add(-1)
	}
	if file.Inbound.TLS != nil {
		if conn, err = s.secure(conn, file); err != nil {
			return err
		}
	}
	s.link = link.New(conn, s.server.Meter, ioTimeout)
	t := terms{
		qmgr: site.QMgr, qmgrID: site.QMgrID, heartbeat: int32(file.Inbound.Heartbeat.Seconds()), sharing: int32(file.Limits.Conversations),
		compression: file.Inbound.Compression, secure: file.Inbound.TLS != nil, needsPassword: len(file.Users) > 0 || file.Home != nil,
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
	if s.header, s.agreed = header, answer; answer.Sharing > 0 {
		s.header.Framing = wire.Multiplexed
	} else {
		s.header.Framing = wire.Plain
	}
	s.link.Transmission, s.link.Compression = int(answer.MaxTransmission), answer.MessageCompression[0]
	s.start(firstConversation)
	return true, nil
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
	case s.server.Site.Quiescing.Load():
		return wire.StatusQMgrEnding, mq.QMgrNotAvailable.Because("the gateway is quiescing")
	case !s.admitted:
		return wire.StatusChannelUnavailable, mq.ChannelNotAvailable.Because("limits.connections is %d and all are in use", file.Limits.Connections)
	}
	return 0, nil
}
