package main

import (
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/zmqdr/zmqdr/xmitq"
)

func keygenCommand() *cobra.Command {
	return &cobra.Command{
		Use: "keygen", Short: "Print a new key, for serve --key-file", Args: cobra.NoArgs,
		Long: "Keep a copy apart from the data. Without its key, a store cannot be read.",
		Run:  func(cmd *cobra.Command, _ []string) { fmt.Fprintln(cmd.OutOrStdout(), xmitq.NewKey()) },
	}
}

func decryptCommand() *cobra.Command {
	var keyFile string
	cmd := &cobra.Command{
		Use: "decrypt FILE --key-file FILE", Short: "Print a file that an encrypted store has set aside in damaged/", Args: takes(1, 1),
		RunE: action(func(cmd *cobra.Command, args []string) error {
			keys, err := xmitq.ReadKeys(keyFile)
			if err != nil {
				return err
			}
			f, err := os.Open(args[0])
			if err != nil {
				return err
			}
			defer f.Close()
			if err := keys.Decrypt(cmd.OutOrStdout(), f); err != nil {
				return fmt.Errorf("%s: %w", args[0], err)
			}
			return nil
		}),
	}
	cmd.Flags().StringVar(&keyFile, "key-file", "", "the `FILE` with the key that the store had then")
	required(cmd, "key-file")
	return cmd
}
