package main

import (
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/time/rate"

	"github.com/zmqdr/zmqdr/internal/channel"
	"github.com/zmqdr/zmqdr/internal/table"
	"github.com/zmqdr/zmqdr/xmitq"
)

// inspection is a command that reads a stopped store.
type inspection struct {
	*cobra.Command
	dataDir  string
	database inDatabase
	keyFile  string
	keys     *xmitq.Keys
	asJSON   bool
}

func newInspection(cmd *cobra.Command) *inspection {
	c := &inspection{Command: cmd}
	c.Flags().StringVar(&c.dataDir, "data-dir", defaultDataDir(), "the stopped gateway's data `DIR`")
	c.Flags().StringVar(&c.database.url, "store", "", "the `URL` of the PostgreSQL database that holds the store, if it is not in the data directory")
	c.database.addFlags(cmd)
	c.Flags().StringVar(&c.keyFile, "key-file", "", "the `FILE` with the store's key, if it is encrypted")
	c.Flags().BoolVar(&c.asJSON, "json", false, "print the result as JSON")
	return c
}

func verifyCommand() *cobra.Command {
	c := newInspection(&cobra.Command{
		Use: "verify", Short: "Read every message of a stopped store, and report what is whole", Args: cobra.NoArgs,
		Long: "It changes nothing. The exit status is 1 if anything is missing or damaged.",
	})
	c.RunE = action(func(*cobra.Command, []string) error {
		report, err := c.read(
			func() (xmitq.Report, error) { return xmitq.Verify(c.Context(), c.dataDir, c.keys, c.progress()) },
			func(p *xmitq.Pool, l xmitq.Listing) (xmitq.Report, error) {
				return p.Verify(c.Context(), l, c.progress())
			})
		if err = c.show(&report, err, "whole"); err == nil && !report.Whole() {
			return errors.New("the store is not whole; zmqdr salvage copies what can be read to a new one")
		}
		return err
	})
	return c.Command
}

func salvageCommand() *cobra.Command {
	c := newInspection(&cobra.Command{
		Use: "salvage NEW_DIR", Short: "Copy all that can be read of a stopped store to a new one, and list what cannot", Args: takes(1, 1),
		Long: "Serve the new one in the old one's place, and never both. The old one is not changed, except that one in a database is marked so that no gateway adopts it.",
	})
	c.RunE = action(func(_ *cobra.Command, args []string) error {
		report, err := c.read(
			func() (xmitq.Report, error) {
				return xmitq.Salvage(c.Context(), c.dataDir, args[0], c.keys, c.progress(), channel.StopAll)
			},
			func(p *xmitq.Pool, l xmitq.Listing) (xmitq.Report, error) {
				return p.Salvage(c.Context(), l, args[0], c.progress(), channel.StopAll)
			})
		if err = c.show(&report, err, "copied"); err != nil || c.asJSON {
			return err
		}
		table.Paragraph(c.OutOrStdout(), "", "Serve "+args[0]+" in place of "+c.dataDir+", and never both.")
		if len(report.Findings) > 0 {
			table.Paragraph(c.OutOrStdout(), "", "The channels that have a backlog are stopped, since part of it may have been delivered. Check the targets, then run zmqdr start.")
		}
		return nil
	})
	return c.Command
}

func (c *inspection) read(local func() (xmitq.Report, error), pooled func(*xmitq.Pool, xmitq.Listing) (xmitq.Report, error)) (_ xmitq.Report, err error) {
	if c.keys, err = xmitq.ReadKeys(c.keyFile); err != nil {
		return xmitq.Report{}, err
	}
	if c.database.url == "" {
		return local()
	}
	pool, err := c.database.open(c.Command, c.keys)
	if err != nil {
		return xmitq.Report{}, err
	}
	defer pool.Close()
	l, err := pool.Choose(c.Context(), c.database.pool, c.database.id)
	c.dataDir = "store " + l.ID
	if err != nil {
		return xmitq.Report{}, err
	}
	return pooled(pool, l)
}

func (c *inspection) progress() func(done, total int) {
	report := rate.Sometimes{Interval: time.Second}
	report.Do(func() {}) // so that the first second is silent
	return func(done, total int) {
		report.Do(func() { fmt.Fprintf(c.ErrOrStderr(), "%d of %d messages read\n", done, total) })
	}
}

func (c *inspection) show(r *xmitq.Report, err error, verb string) error {
	w := c.OutOrStdout()
	switch {
	case errors.Is(err, xmitq.ErrLocked):
		return fmt.Errorf("%w; stop that gateway first", err)
	case err != nil:
		return err
	case c.asJSON:
		return printJSON(w, r)
	}
	var whole, unreadable int
	queues := table.New("QUEUE", "WHOLE", "UNREADABLE")
	for _, q := range r.Queues {
		whole += q.Whole
		unreadable += q.Unreadable
		queues.Row(q.Name, q.Whole, q.Unreadable)
		if q.Uncertain {
			queues.Note("found outside the index, so these may have been delivered, or never committed")
		}
	}
	table.Paragraph(w, "", fmt.Sprintf("Messages in %s: %d %s, %d unreadable", c.dataDir, whole, verb, unreadable))
	queues.Write(w)
	losses := table.New("UNREADABLE IN", "MESSAGES", "ARRIVED FROM", "MSGID")
	for _, l := range r.Losses {
		losses.Row(l.Queue, l.Messages, l.Arrived.Format(time.RFC3339), l.MsgID)
		losses.Note(l.Cause)
	}
	losses.Write(w)
	if len(r.Findings) > 0 {
		table.Paragraph(w, "", "The store itself is damaged. It may have held messages that are not counted, and some that are may have been delivered:")
	}
	for _, finding := range r.Findings {
		table.Paragraph(w, "  ", finding)
	}
	return nil
}
