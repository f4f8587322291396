package gateway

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
func (s *socket) handshake(conn net.Conn) (err error) {
	file := s.Table().File
	full := !s.admit(file.Limits.Connections)
	if file.Inbound.TLS != nil {
		if conn, err = s.secure(conn, file); err != nil {
			return err
		}
	}
	s.link = link.New(conn, s.meter, ioTimeout)
	t := terms{
		qmgr: s.qmgr, qmgrID: s.qmgrID, heartbeat: int32(file.Inbound.Heartbeat.Seconds()), sharing: int32(file.Limits.Conversations),
		compression: file.Inbound.Compression, secure: file.Inbound.TLS != nil, needsPassword: len(file.Users) > 0 || file.Home != nil,
	}
	for range maxRounds {
		segment, err := s.link.Read()
		if err != nil {
			return err
		}
		var proposal wire.Initial
		if _, err := segment.Decode(&proposal); err != nil {
			return err
		}
		if status, cause := s.turnAway(&proposal, file, full); cause != nil {
			_ = s.link.Control(segment.With(wire.TypeStatus, wire.FlagError|wire.FlagCloseChannel), wire.Refusal(status)) // the cause matters more
			return cause
		}
		answer, flags := t.answer(proposal), byte(0)
		if answer.Objects() {
			flags = wire.FlagError
		}
		if err := s.link.Control(segment.With(wire.TypeInitial, flags), &answer); err != nil {
			return err
		}
		if flags == 0 {
			s.header, s.agreed = segment.Header, answer
			s.link.Transmission, s.link.Compression = int(answer.MaxTransmission), answer.MessageCompression[0]
			s.start(firstConversation)
			return nil
		}
	}
	return errors.New("the client would not agree to the gateway's terms")
}

func (s *socket) admit(limit int) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.sockets) >= limit {
		return false
	}
	s.sockets[s] = struct{}{}
	return true
}

func (s *socket) secure(conn net.Conn, file *conf.File) (net.Conn, error) {
	config, err := s.certificates.load(file.Inbound.TLS, s.log)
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

func (s *socket) turnAway(id *wire.Initial, file *conf.File, full bool) (status int32, cause error) {
	switch channel := mq.Trim(id.Channel[:]); {
	case id.Capabilities[0]&wire.CapClient == 0:
		return wire.StatusWrongChannelType, mq.ChannelConfigError.Because("channel %q is a sender; the gateway serves only clients", channel)
	case id.Level < wire.LevelOldest || id.MaxTransmission < wire.MinTransmission:
		return wire.StatusLevel, mq.ChannelConfigError.Because("level %d with segments of %d bytes is too little; use a newer client", id.Level, id.MaxTransmission)
	case !file.Inbound.Channels.Allow(channel):
		return wire.StatusNoChannel, mq.UnknownChannelName.Because("channel %q is not under inbound.channels", channel)
	case s.quiescing.Load():
		return wire.StatusQMgrEnding, mq.QMgrNotAvailable.Because("the gateway is quiescing")
	case full:
		return wire.StatusChannelUnavailable, mq.ChannelNotAvailable.Because("limits.connections is %d and all are in use", file.Limits.Connections)
	}
	return 0, nil
}
