package conf

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/zmqdr/zmqdr/conf/internal/strict"
)

const maxFileSize = 4 << 20

// Load reads and checks a routing file. Its error has a line for each problem, as file:line:column.
func Load(path string) (*File, error) {
	content, err := read(path)
	if err != nil {
		return nil, err
	}
	return Parse(path, content)
}

func read(path string) (content []byte, err error) {
	f, err := os.Open(path)
	if err == nil {
		defer f.Close()
		content, err = io.ReadAll(io.LimitReader(f, maxFileSize+1))
	}
	if err != nil {
		return nil, fmt.Errorf("read the routing file: %w", err)
	}
	return content, nil
}

func digest(content []byte) string {
	sum := sha256.Sum256(content)
	return fmt.Sprintf("%x", sum[:8])
}

// Parse is [Load] for content in hand. path labels errors and anchors relative file names.
func Parse(path string, content []byte) (*File, error) {
	if len(content) > maxFileSize {
		return nil, fmt.Errorf("%s:1:1: the file is past the limit of %d MiB for a routing file", path, maxFileSize>>20)
	}
	root, err := onlyDocument(path, content)
	if err != nil {
		return nil, err
	}
	file := &File{Digest: digest(content)}
	d := &strict.Decoder{File: path}
	d.Decode(root, file)
	if len(d.Problems) == 0 {
		file.check(d)
	}
	if len(d.Problems) > 0 {
		return nil, errors.Join(d.Problems...)
	}
	return file, nil
}

func onlyDocument(path string, content []byte) (root *yaml.Node, err error) {
	decoder := yaml.NewDecoder(bytes.NewReader(content))
	for {
		var document yaml.Node
		switch err := decoder.Decode(&document); {
		case errors.Is(err, io.EOF) && root == nil:
			return nil, fmt.Errorf("%s:1:1: the file is empty; to serve no queues at all, write {}", path)
		case errors.Is(err, io.EOF):
			return root, nil
		case err != nil:
			return nil, syntaxError(path, content, err)
		case len(document.Content) == 0 || document.Content[0].ShortTag() == "!!null":
		case root != nil:
			return nil, fmt.Errorf("%s:%d:1: a second YAML document starts here; remove the --- line and merge the two", path, document.Line)
		default:
			root = document.Content[0]
		}
	}
}

func syntaxError(path string, content []byte, err error) error {
	failure, ok := errors.AsType[*yaml.LoadError](err)
	if !ok {
		return fmt.Errorf("%s:1:1: %w", path, err)
	}
	line, column := max(failure.Mark.Line, 1), max(failure.Mark.Column, 1)
	lines := strings.Split(string(content), "\n")
	fix := "check the indentation, and that quotes and braces are closed, here and on the line before"
	switch text := lines[min(line, len(lines))-1]; {
	case strings.Contains(failure.Message, "UTF-") || strings.Contains(failure.Message, "control char"):
		line = 1 + bytes.Count(content[:min(failure.Mark.Index, len(content))], []byte("\n"))
		column = 1
		fix = "save the file as UTF-8 text"
	case strings.HasPrefix(strings.TrimLeft(text, " "), "\t"):
		fix = "indent with spaces, not tabs"
	case strings.HasPrefix(text, "```"):
		fix = "remove the ``` lines, which are Markdown"
	case strings.Contains(text+lines[max(min(line, len(lines))-2, 0)], "\u00a0"):
		fix = "replace the no-break spaces on this line or the one before with plain ones"
	case strings.Contains(text, "*"):
		fix = "put a value that starts with * in quotes"
	}
	return fmt.Errorf("%s:%d:%d: %s; %s", path, line, column, failure.Message, fix)
}
