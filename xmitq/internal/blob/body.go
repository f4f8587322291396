package blob

import (
	"errors"
	"io"
	"sync"

	"github.com/zmqdr/zmqdr/xmitq/internal/seam"
)

// A large body is a blob of its own from the start, and is never in memory whole.
const (
	chunkSize      = 256 << 10
	chunksPerWrite = 4
)

// ErrGone means that a body's last holder had let go before it was opened.
var ErrGone = errors.New("the message was removed while it was being read")

// bodyBuffers is the memory through which one large body passes. It is used again, since new
// memory costs a page fault for every 4 KiB.
type bodyBuffers struct {
	raw    [chunkSize]byte
	chunks [chunksPerWrite]seam.Change
}

var spareBodyBuffers = sync.Pool{New: func() any { return new(bodyBuffers) }}

// WriteBody stores size bytes of r and returns the blob, held once. It asks admit before each write.
func (s *Set) WriteBody(r io.Reader, size int, admit func() error) (id uint64, err error) {
	id = s.New()
	if err := s.writeChunks(id, r, size, admit); err != nil {
		s.Release(id)
		return 0, err
	}
	return id, nil
}

func (s *Set) writeChunks(id uint64, r io.Reader, size int, admit func() error) error {
	buffers := spareBodyBuffers.Get().(*bodyBuffers)
	defer spareBodyBuffers.Put(buffers)
	chunks := buffers.chunks[:0]
	for index := 0; size > 0; index++ {
		raw := buffers.raw[:min(size, chunkSize)]
		if _, err := io.ReadFull(r, raw); err != nil {
			return err
		}
		size -= len(raw)
		chunks = chunks[:len(chunks)+1]
		chunk := &chunks[len(chunks)-1]
		chunk.Key = seam.ChunkKey(id, index)
		chunk.Value = s.Sealing.PackChunk(chunk.Value[:0], id, index, raw)
		if len(chunks) < chunksPerWrite && size > 0 {
			continue
		}
		if err := admit(); err != nil {
			return err
		}
		if err := s.vault.Write(chunks...); err != nil {
			return err
		}
		chunks = chunks[:0]
	}
	return nil
}

// OpenBody returns a reader that holds the blob until it is closed.
// A read that meets damage calls damaged, and fails with what that returns.
func (s *Set) OpenBody(id uint64, size int, damaged func() error) io.ReadCloser {
	return &bodyReader{set: s, id: id, left: size, held: s.TryHold(id), damaged: damaged}
}

type bodyReader struct {
	set     *Set
	id      uint64
	held    bool
	damaged func() error
	next    int // chunk
	left    int // bytes, after those in chunk
	chunk   []byte
}

func (r *bodyReader) Read(p []byte) (int, error) {
	if len(r.chunk) == 0 {
		if err := r.load(); err != nil {
			return 0, err
		}
	}
	n := copy(p, r.chunk)
	r.chunk = r.chunk[n:]
	return n, nil
}

func (r *bodyReader) load() error {
	if r.left == 0 {
		return io.EOF
	}
	if !r.held {
		return ErrGone
	}
	value, err := r.set.readChunk(r.id, r.next)
	if err != nil {
		return err
	}
	chunk := r.set.Sealing.UnpackChunk(value, r.id, r.next)
	if len(chunk) != min(r.left, chunkSize) {
		return r.damaged()
	}
	r.chunk = chunk
	r.left -= len(chunk)
	r.next++
	return nil
}

func (r *bodyReader) Close() error {
	if r.held {
		r.held = false
		r.set.Release(r.id)
	}
	return nil
}
