package main

import (
	"context"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/zmqdr/zmqdr/internal/table"
	"github.com/zmqdr/zmqdr/xmitq"
)

// inDatabase is the flags that name a store in PostgreSQL.
type inDatabase struct{ url, pool, id string }

func (d *inDatabase) addFlags(cmd *cobra.Command) {
	cmd.Flags().StringVar(&d.pool, "store-pool", "", "the `NAME` of its pool in the database")
	cmd.Flags().StringVar(&d.id, "store-id", "", "the store's `ID`, if there are several")
}

// open connects to the database. The pool's context has already ended, so a call fails, and does
// not wait, if the database goes away.
func (d *inDatabase) open(cmd *cobra.Command, keys *xmitq.Keys) (*xmitq.Pool, error) {
	impatient, giveUp := context.WithCancel(cmd.Context())
	giveUp()
	return xmitq.OpenPool(impatient, d.url, xmitq.PoolOptions{Owner: "zmqdr " + cmd.Name(), Keys: keys})
}

func storesCommand() *cobra.Command {
	var d inDatabase
	var asJSON, remove bool
	cmd := &cobra.Command{
		Use: "stores --store URL", Short: "List the stores in a database, with their owners and depths", Args: cobra.NoArgs,
		Long: "It needs no gateway. Depths are as each store's owner last reported them, which it does with each renewal of its lease.",
		RunE: action(func(cmd *cobra.Command, _ []string) error {
			pool, err := d.open(cmd, nil)
			if err != nil {
				return err
			}
			defer pool.Close()
			if remove {
				l, err := pool.Choose(cmd.Context(), d.pool, d.id)
				if err != nil {
					return err
				}
				return pool.Delete(cmd.Context(), l.ID)
			}
			stores, err := pool.Stores(cmd.Context())
			if err != nil {
				return err
			}
			stores = slices.DeleteFunc(stores, func(l xmitq.Listing) bool { return !l.Is(d.pool, d.id) })
			if asJSON {
				return printJSON(cmd.OutOrStdout(), stores)
			}
			showStores(cmd.OutOrStdout(), stores)
			return nil
		}),
	}
	cmd.Flags().StringVar(&d.url, "store", "", "the PostgreSQL database's `URL`")
	d.addFlags(cmd)
	cmd.Flags().BoolVar(&remove, "delete", false, "delete a store that movemsgs or salvage has taken over")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print the result as JSON")
	required(cmd, "store")
	return cmd
}

func listDepths(depths map[string]int) (list []string, total int) {
	for _, name := range slices.Sorted(maps.Keys(depths)) {
		list = append(list, fmt.Sprint(name, " ", depths[name]))
		total += depths[name]
	}
	return list, total
}

func showStores(w io.Writer, stores []xmitq.Listing) {
	if len(stores) == 0 {
		fmt.Fprintln(w, "There is no such store.")
	}
	t := table.New("STORE", "POOL", "STATE", "MESSAGES", "BRANCHES")
	for _, l := range stores {
		depths, total := listDepths(l.Depths)
		state := l.State
		switch {
		case !l.IsOpen():
		case !l.Owned:
			state = "no owner for " + age(l.IdleSeconds)
		case l.Adopted:
			state = "adopted"
		default:
			state = "served"
		}
		t.Row(l.ID, l.Pool, state, total, l.Branches)
		if l.Owned {
			depths = append([]string{"by " + l.Owner}, depths...)
		}
		t.Note(strings.Join(depths, "; "))
	}
	t.Write(w)
}
