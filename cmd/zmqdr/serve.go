package main

import (
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"path/filepath"
	"runtime"
	"syscall"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/zmqdr/zmqdr/internal/daemon"
	"github.com/zmqdr/zmqdr/internal/mq"
)

const (
	defaultListen = "127.0.0.1:1414"
	// leastThreads lets puts gather while a sync holds one thread and the sweeper another, even on one core.
	leastThreads = 4
)

// defaultDataDir does not depend on the working directory, so a restart from elsewhere finds the same messages.
func defaultDataDir() string {
	home, err := os.UserHomeDir()
	if err != nil || os.Geteuid() == 0 {
		return "/var/lib/zmqdr"
	}
	return filepath.Join(home, ".local", "state", "zmqdr")
}

func serveCommand() *cobra.Command {
	o := daemon.Options{Version: buildVersion()}
	var minFree, logFormat string
	cmd := &cobra.Command{
		Use: "serve --routes FILE", Short: "Run the gateway", Args: cobra.NoArgs,
		Long: "The routing file is reloaded when it changes. SIGTERM finishes the batches in flight and exits.",
		PreRunE: func(cmd *cobra.Command, _ []string) error {
			if err := mq.CheckName(o.QMgr, mq.NameLength); err != nil {
				return fmt.Errorf("--qmgr: %w", err)
			}
			floor, err := humanize.ParseBytes(minFree)
			if o.MinFree = int64(floor); err != nil || o.MinFree < 0 {
				return fmt.Errorf("--min-free %q is not a size; write one such as 512MiB", minFree)
			}
			switch logFormat {
			case "text":
				o.Log = slog.New(slog.NewTextHandler(cmd.ErrOrStderr(), nil))
			case "json":
				o.Log = slog.New(slog.NewJSONHandler(cmd.ErrOrStderr(), nil))
			default:
				return fmt.Errorf("--log-format %q is unknown; write text or json", logFormat)
			}
			return nil
		},
		RunE: action(func(cmd *cobra.Command, _ []string) error {
			reload := make(chan os.Signal, 1)
			signal.Notify(reload, syscall.SIGHUP)
			defer signal.Stop(reload)
			o.Reload = reload
			if os.Getenv("GOMAXPROCS") == "" && runtime.GOMAXPROCS(0) < leastThreads {
				runtime.GOMAXPROCS(leastThreads)
			}
			return daemon.Run(cmd.Context(), o)
		}),
	}
	flags := cmd.Flags()
	flags.StringVar(&o.Routes, "routes", "", "the routing `FILE`")
	flags.StringVar(&o.QMgr, "qmgr", "ZMQDR", "the queue manager `NAME` that applications connect to")
	flags.StringVar(&o.Listen, "listen", defaultListen, "`HOST:PORT` for applications")
	flags.StringVar(&o.HTTP, "http", "", "`HOST:PORT` for the status page, /metrics, /livez and /readyz; off unless given")
	flags.StringVar(&o.DataDir, "data-dir", defaultDataDir(), "the `DIR` that holds the messages")
	flags.BoolVar(&o.Standby, "standby", false, "wait for the gateway that holds the data directory to end, then take over")
	flags.BoolVar(&o.AllowAnonymous, "allow-anonymous", false, "listen beyond loopback with no users or client certificates")
	flags.StringVar(&minFree, "min-free", "0", "refuse puts below this `SIZE` of free space; 0 is a tenth of the volume, from 32 to 512 MiB")
	flags.BoolVar(&o.SkipDamagedLog, "skip-damaged-log", false, "start despite a damaged recovery log, which can lose or repeat messages")
	flags.StringVar(&logFormat, "log-format", "text", "`FORMAT` of the log on standard error: text or json")
	required(cmd, "routes")
	return cmd
}
