package main

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"
)

// manCommand writes one page for all commands, for the package.
func manCommand() *cobra.Command {
	return &cobra.Command{
		Use: "man", Short: "Print the manual page", Hidden: true, Args: cobra.NoArgs,
		Run: func(cmd *cobra.Command, _ []string) {
			root := cmd.Root()
			w := cmd.OutOrStdout()
			roff := strings.NewReplacer(`\`, `\e`, "-", `\-`, "\n.", "\n\\&.", "\n'", "\n\\&'").Replace
			fmt.Fprintf(w, ".TH ZMQDR 1\n.SH NAME\nzmqdr \\- %s\n.SH DESCRIPTION\n%s\n.SH COMMANDS\n", root.Short, roff(root.Long))
			for _, command := range root.Commands() {
				if command.GroupID != "" {
					text := strings.TrimSpace(command.Short+".\n\n"+command.Long) + "\n\n" + command.LocalFlags().FlagUsagesWrapped(76)
					fmt.Fprintf(w, ".SS zmqdr %s\n.nf\n%s.fi\n", roff(command.Use), roff(text))
				}
			}
		},
	}
}
