package main

import (
	"context"
	"os"

	"golang.org/x/term"
)

func isTerminal(stream any) bool {
	f, isFile := stream.(*os.File)
	return isFile && term.IsTerminal(int(f.Fd()))
}

// exitOnSignal lets Ctrl-C end a read of standard input, which nothing else can interrupt.
// Any cleanUp runs first.
func exitOnSignal(ctx context.Context, cleanUp ...func()) (stop func() bool) {
	return context.AfterFunc(ctx, func() {
		for _, f := range cleanUp {
			f()
		}
		os.Exit(exitFailure)
	})
}
