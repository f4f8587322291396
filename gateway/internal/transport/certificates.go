package transport

import (
	"crypto/tls"
	"log/slog"
	"sync"

	"github.com/zmqdr/zmqdr/conf"
)

// certificateCache keeps the last pair that loaded, for the moment in a renewal when only one file is new.
type certificateCache struct {
	mu    sync.Mutex
	files conf.ServerTLS
	last  *tls.Config
	stale bool
}

func (c *certificateCache) load(files *conf.ServerTLS, log *slog.Logger) (*tls.Config, error) {
	config, err := files.Load()
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case err == nil:
		c.files, c.last, c.stale = *files, config, false
	case c.files != *files:
		return nil, err
	case !c.stale:
		c.stale = true
		log.Error("the TLS files cannot be loaded; the previous ones stay in use", "error", err)
	}
	return c.last.Clone(), nil
}
