// Package mqsc turns MQSC and JSON CCDTs into a routing file, and writes a fleet's CCDT.
package mqsc

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/zmqdr/zmqdr/conf"
)

// Unknown stands for a name that the sources do not give.
const Unknown = "CHANGE.ME"

const maxSource = 32 << 20

// Options supply what the sources cannot.
type Options struct {
	Svrconn string   // on the targets of sender channels
	Queues  []string // to route over a queue manager group
}

type importer struct {
	Options
	objects objects
	clients []*object // client-connection channels, whose names may repeat
	file    routingFile

	omissions, gaps []string
}

// Import returns a routing file, and remarks on what it left out and what the user must supply.
func Import(paths []string, o Options) (routes []byte, remarks []string, err error) {
	im := &importer{Options: o, objects: objects{}, file: newRoutingFile()}
	for _, path := range paths {
		content, err := read(path)
		if err == nil {
			err = im.take(path, content)
		}
		if err != nil {
			return nil, nil, err
		}
	}
	routes, err = im.finish()
	return routes, append(im.omissions, im.gaps...), err
}

func read(path string) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	return io.ReadAll(io.LimitReader(transform.NewReader(f, unicode.BOMOverride(transform.Nop)), maxSource+1))
}

func (im *importer) take(path string, content []byte) error {
	switch text := bytes.TrimSpace(content); {
	case len(content) > maxSource:
		return fmt.Errorf("%s is past the limit of %d MiB; dump only queues and channels", path, maxSource>>20)
	case bytes.IndexByte(content, 0) >= 0:
		return fmt.Errorf("%s is not text; save MQSC or a JSON CCDT as UTF-8, and list a binary CCDT's channels with runmqsc -n", path)
	case bytes.HasPrefix(text, []byte("{")) || bytes.HasPrefix(text, []byte("[")) || strings.EqualFold(filepath.Ext(path), ".json"):
		return im.readCCDT(path, content)
	}
	for _, s := range statements(string(content)) {
		place := fmt.Sprintf("%s:%d", path, s.line)
		if !utf8.ValidString(s.text) {
			return fmt.Errorf("%s: this command is not UTF-8; save the file as UTF-8", place)
		}
		command, err := parameters(s.text)
		if len(command) > 0 {
			err = im.objects.apply(place, command)
		}
		if err != nil {
			im.omissions = append(im.omissions, fmt.Sprintf("left out: %s: %.60s: %v", place, strings.Join(strings.Fields(s.text), " "), err))
		}
	}
	return nil
}

func (im *importer) leftOut(o *object, format string, args ...any) {
	im.omissions = append(im.omissions, fmt.Sprintf("left out: %s: %s", o, fmt.Sprintf(format, args...)))
}

func (im *importer) lacks(format string, args ...any) {
	im.gaps = append(im.gaps, "to supply: "+fmt.Sprintf(format, args...))
}

func (im *importer) finish() ([]byte, error) {
	im.clients = append(im.clients, im.objects.sorted("CLNTCONN")...)
	im.addSenders()
	groups := im.addClients()
	im.addRemoteQueues(groups)
	im.addGroupQueues(groups)
	im.addAliases()
	switch {
	case len(im.objects)+len(im.clients) == 0:
		return nil, errors.New("found no queue or channel; give MQSC, such as dmpmqcfg prints, or a JSON CCDT")
	case len(im.file.Xmitqs) == 0:
		im.lacks("every route, since there is no remote queue, sender channel or client connection")
	default:
		im.lacks("sync_queue on each channel, for exactly-once delivery; define that queue on each target first")
	}
	routes, err := im.file.marshal()
	if err == nil {
		_, err = conf.Parse("the imported file", routes)
	}
	return routes, err
}
