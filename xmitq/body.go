package xmitq

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"sync"

	"github.com/zmqdr/zmqdr/xmitq/internal/seam"
)

// A large body is a blob of its own from the start, and is never in memory whole.
const (
	maxInlineBody  = 128 << 10
	chunkSize      = 256 << 10
	chunksPerWrite = 4
)

var errGone = errors.New("the message was removed while it was being read")

// bodyBuffers is the memory through which one large body passes. New memory would cost a page fault for every 4 KiB.
type bodyBuffers struct {
	raw    [chunkSize]byte
	chunks [chunksPerWrite]seam.Change
}

var spareBodyBuffers = sync.Pool{New: func() any { return new(bodyBuffers) }}

// writeBody stores size bytes of r and returns the blob, held once.
func (s *Store) writeBody(r io.Reader, size int, replacement bool) (id uint64, err error) {
	id = s.startBlob()
	if err := s.writeChunks(id, r, size, replacement); err != nil {
		s.dropBlob(id)
		return 0, err
	}
	return id, nil
}

func (s *Store) writeChunks(id uint64, r io.Reader, size int, replacement bool) error {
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
		chunk.Value = s.sealing.packChunk(chunk.Value[:0], id, index, raw)
		if len(chunks) < chunksPerWrite && size > 0 {
			continue
		}
		if err := s.awaitAdmission(replacement); err != nil {
			return err
		}
		if err := s.write(chunks...); err != nil {
			return err
		}
		chunks = chunks[:0]
	}
	return nil
}

// write fails the store on any error but a refusal for lack of room.
func (s *Store) write(changes ...seam.Change) error {
	err := s.vault.Write(changes...)
	if err != nil && !errors.Is(err, ErrNoSpace) {
		s.fail(err)
	}
	return err
}

// readChunk fails for a chunk that is not there. Its message may be whole in a file that is out of reach, so it is not given up.
func (s *Store) readChunk(blob uint64, chunk int) ([]byte, error) {
	value, err := s.vault.Get(seam.ChunkKey(blob, chunk))
	if value == nil && err == nil {
		err = fmt.Errorf("%w: the index has lost the place of a body; stop the gateway and run zmqdr verify", seam.ErrUnreadable)
	}
	return value, err
}

func (s *Store) startBlob() uint64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.newBlob()
}

func (s *Store) dropBlob(id uint64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.releaseBlob(id)
}

// Open returns the body, which stays readable until Close even if the message is removed.
// A read that meets damage fails with [ErrDamaged].
func (m *Message) Open() io.ReadCloser {
	if m.body == 0 {
		return io.NopCloser(bytes.NewReader(m.inline))
	}
	s := m.queue.store
	s.mu.Lock()
	defer s.mu.Unlock()
	return &blobReader{message: m, left: m.Size, held: s.holdBlob(m.body), damaged: func() error { return s.setAside(m, 0) }}
}

type blobReader struct {
	message *Message
	held    bool
	damaged func() error // is called when the read meets damage
	next    int
	left    int
	chunk   []byte
}

func (r *blobReader) Read(p []byte) (int, error) {
	if len(r.chunk) == 0 {
		if err := r.load(); err != nil {
			return 0, err
		}
	}
	n := copy(p, r.chunk)
	r.chunk = r.chunk[n:]
	return n, nil
}

func (r *blobReader) load() error {
	if r.left == 0 {
		return io.EOF
	}
	if !r.held {
		return errGone
	}
	s := r.message.queue.store
	value, err := s.readChunk(r.message.body, r.next)
	if err != nil {
		return err
	}
	chunk := s.sealing.unpackChunk(value, r.message.body, r.next)
	if len(chunk) != min(r.left, chunkSize) {
		return errors.Join(fmt.Errorf("message %s: %w", r.message.Descriptor.MsgID, ErrDamaged), r.damaged())
	}
	r.chunk, r.left, r.next = chunk, r.left-len(chunk), r.next+1
	return nil
}

func (r *blobReader) Close() error {
	if r.held {
		r.held = false
		r.message.queue.store.dropBlob(r.message.body)
	}
	return nil
}
