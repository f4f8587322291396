package main

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/zmqdr/zmqdr/conf"
	"github.com/zmqdr/zmqdr/internal/mq"
	"github.com/zmqdr/zmqdr/internal/mq/rfh2"
	"github.com/zmqdr/zmqdr/internal/protocol/client"
	"github.com/zmqdr/zmqdr/internal/remote"
	"github.com/zmqdr/zmqdr/internal/table"
)

const defaultServer = "APP.SVRCONN/TCP/127.0.0.1(1414)"

// clientCommand makes a command that works on one queue of the server in MQSERVER.
func clientCommand(use, short string, open int32, work func(*cobra.Command, *client.Conn, *client.Queue) error) *cobra.Command {
	var target conf.Connection
	var useTLS bool
	secure := conf.ClientTLS{SNI: "channel"}
	cmd := &cobra.Command{
		Use: use, Short: short, Args: takes(1, 1), Long: "MQSERVER names the server. Without it: " + defaultServer,
		PreRunE: func(*cobra.Command, []string) error {
			if useTLS || secure != (conf.ClientTLS{SNI: "channel"}) {
				target.TLS = &secure
			}
			return readMQServer(cmp.Or(os.Getenv("MQSERVER"), defaultServer), &target)
		},
		RunE: action(func(cmd *cobra.Command, args []string) error {
			if err := mq.CheckName(args[0], mq.NameLength); err != nil {
				return err
			}
			conn, err := dialFirst(cmd.Context(), &target, cmd.CommandPath())
			if err != nil {
				return advised(err)
			}
			defer conn.Close()
			queue, err := conn.Open(args[0], "", open|mq.OpenFailIfQuiescing)
			if err != nil {
				return advised(fmt.Errorf("open %s: %w", args[0], err))
			}
			if err := work(cmd, conn, queue); err != nil {
				return advised(err)
			}
			return conn.Disconnect()
		}),
	}
	flags := cmd.Flags()
	flags.StringVar(&target.User, "user", "", "log in as this `NAME`")
	flags.StringVar(&target.PasswordFile, "password-file", "", "a `FILE` that holds the password")
	flags.BoolVar(&target.PasswordWithoutTLS, "password-without-tls", false, "allow the password to go out in the clear")
	flags.BoolVar(&useTLS, "tls", false, "use TLS, as each --tls-* flag also does")
	flags.StringVar(&secure.CAFile, "tls-ca", "", "a PEM `FILE` of the authorities to trust")
	flags.StringVar(&secure.CertFile, "tls-cert", "", "a PEM `FILE` with a client certificate")
	flags.StringVar(&secure.KeyFile, "tls-key", "", "a PEM `FILE` with its key")
	return cmd
}

func readMQServer(value string, into *conf.Connection) error {
	channel, addresses, _ := strings.Cut(strings.Replace(strings.Trim(value, ` "'`), "/tcp/", "/TCP/", 1), "/TCP/")
	if addresses == "" || mq.CheckName(channel, mq.ChannelNameLength) != nil {
		return fmt.Errorf("MQSERVER is %q; write CHANNEL/TCP/host(port)", value)
	}
	conname, err := conf.ParseAddresses(addresses)
	if err != nil {
		return fmt.Errorf("MQSERVER: %w", err)
	}
	into.Svrconn, into.Conname = channel, conname
	return nil
}

func dialFirst(ctx context.Context, target *conf.Connection, application string) (conn *client.Conn, err error) {
	err = new(remote.Dialer).Reach(remote.Server{Connection: target}, func(o client.Options) error {
		o.Application = application
		conn, err = client.Dial(ctx, o)
		return err
	})
	return conn, err
}

func putCommand() *cobra.Command {
	return clientCommand("put QUEUE", "Put each line of standard input as a message", mq.OpenOutput, putLines)
}

func putLines(cmd *cobra.Command, _ *client.Conn, queue *client.Queue) error {
	defer exitOnSignal(cmd.Context())()
	descriptor := mq.NewDescriptor()
	descriptor.CCSID = mq.CCSIDUTF8
	mq.Pad(descriptor.Format[:], mq.FormatString)
	lines := bufio.NewScanner(transform.NewReader(cmd.InOrStdin(), unicode.BOMOverride(transform.Nop)))
	lines.Buffer(nil, mq.MaxMessage+len("\r\n"))
	n := 1
	for ; lines.Scan(); n++ {
		put := client.NewPut(descriptor, mq.PutNoSyncpoint|mq.PutSyncResponse, len(lines.Bytes()))
		_, err := queue.Put(put, bytes.NewReader(lines.Bytes()))
		if mq.ReasonOf(err) != mq.OK {
			return fmt.Errorf("line %d was refused, and those before it were put: %w", n, err)
		}
		if err != nil {
			return fmt.Errorf("line %d may or may not have been put, and those before it were: %w", n, err)
		}
	}
	if err := lines.Err(); errors.Is(err, bufio.ErrTooLong) {
		return fmt.Errorf("line %d is past the limit of %d MiB for a message; those before it were put", n, mq.MaxMessage>>20)
	}
	return lines.Err()
}

func getCommand() *cobra.Command {
	var wait time.Duration
	cmd := clientCommand("get QUEUE", "Get messages until the queue is empty, and print each as a line", mq.OpenInputShared,
		func(cmd *cobra.Command, conn *client.Conn, queue *client.Queue) error {
			defer context.AfterFunc(cmd.Context(), conn.Cut)()
			for {
				if more, err := getLine(cmd.OutOrStdout(), conn, queue, wait); !more {
					return cmp.Or(context.Cause(cmd.Context()), err)
				}
			}
		})
	cmd.Flags().DurationVar(&wait, "wait", 0, "how long the queue must stay empty")
	return cmd
}

// getLine commits only what it has written, so a closed pipe loses nothing.
func getLine(w io.Writer, conn *client.Conn, queue *client.Queue, wait time.Duration) (more bool, err error) {
	m, err := queue.Get(client.Wanted{Selection: client.ByMsgID(mq.ID{}), Options: mq.GetSyncpoint, Wait: wait, Buffer: mq.MaxMessage})
	switch {
	case mq.ReasonOf(err) == mq.NoMsgAvailable:
		return false, nil
	case err != nil:
		return false, err
	case m.Size < m.Length:
		return false, mq.DataLengthError.Because("the next message has %d bytes, more than the channel carries", m.Length)
	}
	body := make([]byte, m.Size, m.Size+1)
	if _, err := io.ReadFull(m.Body, body); err != nil {
		return false, err
	}
	if payload, readable := rfh2.Skip(&m.Descriptor, body); readable {
		body = payload
	}
	if isTerminal(w) {
		body = []byte(table.Plain(string(body)))
	}
	if _, err = w.Write(append(body, '\n')); err == nil {
		err = conn.Commit()
	}
	return err == nil, err
}
