package main

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/zmqdr/zmqdr/conf"
	"github.com/zmqdr/zmqdr/internal/channel"
	"github.com/zmqdr/zmqdr/internal/mq"
	"github.com/zmqdr/zmqdr/internal/table"
)

func pingCommand() *cobra.Command {
	var routes string
	cmd := &cobra.Command{
		Use: "ping XMITQ --routes FILE", Short: "Try a channel against its real target", Args: takes(1, 1),
		Long: `It connects, opens each remote queue, puts and backs out. With a sync queue, it also commits a
message there and gets it back. It leaves nothing on the target, and needs no running gateway.`,
		RunE: action(func(cmd *cobra.Command, args []string) error {
			file, err := conf.Load(routes)
			if err != nil {
				return err
			}
			if file.Xmitqs[args[0]] == nil {
				return fmt.Errorf("%s has no transmission queue %q; it has: %s", routes, args[0], strings.Join(slices.Sorted(maps.Keys(file.Xmitqs)), ", "))
			}
			var last string
			err = channel.Ping(cmd.Context(), file, args[0], func(step string, err error) {
				last = step
				fmt.Fprintln(cmd.OutOrStdout(), either(err == nil, "ok    ", "FAILED"), table.Plain(step))
			})
			if err != nil {
				return advised(fmt.Errorf("%s: %w", last, err))
			}
			return nil
		}),
	}
	cmd.Flags().StringVar(&routes, "routes", "", "the routing `FILE`")
	required(cmd, "routes")
	return cmd
}

var likelyFixes = map[mq.Reason]string{
	mq.HostNotAvailable:       "check the address, that the listener is started, and any firewall",
	mq.UnknownChannelName:     "check the channel's name, or on the server: DEFINE CHANNEL(name) CHLTYPE(SVRCONN)",
	mq.ChannelNotAvailable:    "start the channel on the server, or raise its MAXINST",
	mq.ChannelConfigError:     "the channel must be a server-connection channel, CHLTYPE(SVRCONN)",
	mq.QMgrNameError:          "correct the queue manager's name, or leave it out",
	mq.QMgrNotAvailable:       "start the queue manager, or check that this is its active instance",
	mq.NotAuthorized:          "check the user and password, CHLAUTH and AUTHREC; the server's log names the cause",
	mq.SSLInitializationError: "check the CA, the host name, the certificates' dates and the channel's SSLCIPH",
	mq.UnknownObjectName:      "define the queue on the server, or correct its name; names are case-sensitive",
	mq.UnknownRemoteQMgr:      "make remote_qmgr the name of the queue manager that the channel reaches",
	mq.PutInhibited:           "enable puts to the queue: PUT(ENABLED), or put: enabled on a gateway",
	mq.GetInhibited:           "enable gets from the queue: GET(ENABLED), or get: enabled on a gateway",
	mq.QFull:                  "let the queue drain, or raise its MAXDEPTH",
	mq.QSpaceNotAvailable:     "free disk space on the server",
	mq.ObjectInUse:            "another application has the queue open for exclusive input",
	mq.OptionNotValidForType:  "only a local queue can be read or inquired on",
	mq.MsgTooBigForQ:          "raise the queue's MAXMSGL, or max_message_size on a gateway",
	mq.DataLengthError:        "raise the channel's MAXMSGL",
}

func advised(err error) error {
	if fix := likelyFixes[mq.ReasonOf(err)]; fix != "" {
		return errors.Join(err, errors.New("Likely fix: "+fix))
	}
	return err
}
