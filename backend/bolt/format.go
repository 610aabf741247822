package idembolt

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"math"
	"time"
)

// The file format, version 1. Numbers are big-endian, of 8 bytes unless noted.
//
//	idemkit
//	    format      version (1 byte)
//	    state       number of the last commit, size of all records
//	    records     id -> CRC-32C (4 bytes), commit, expiry, key length (2 bytes), key, value
//	    keys        first 16 bytes of the key's SHA-256 -> id, CRC-32C of both (4 bytes)
//	    expiry      expiry, id -> the same 16 bytes
//
// A B+tree rewrites a page for every place that a commit touches, and clients' keys are
// random. So records lie in order of arrival, where those being written share a few pages,
// and only the small entry in keys is scattered. A record keeps its id when it is swapped,
// so that happens once in its life. bbolt has no checksum for data, hence the CRCs. A
// record's covers its id and the rest of it. An expiry is in Unix nanoseconds.
const formatVersion = 1

var (
	rootBucket    = []byte("idemkit")
	formatKey     = []byte("format")
	stateKey      = []byte("state")
	recordsBucket = []byte("records")
	keysBucket    = []byte("keys")
	expiryBucket  = []byte("expiry")
)

const (
	idLen     = 8
	digestLen = 16
	crcLen    = 4
	headerLen = crcLen + 8 + 8 + 2
	stateLen  = 16
	expiryLen = 8 + idLen

	// indexOverhead is what a record takes besides its encoding: its id, its entries in keys
	// and expiry, and bbolt's 16 bytes for each of the three.
	indexOverhead = idLen + (digestLen + idLen + crcLen) + (expiryLen + digestLen) + 3*16
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// A record is a key and its value. The slices of one that was read die with the transaction.
type record struct {
	id         []byte
	commit     uint64 // the commit that wrote this value
	expires    int64
	key, value []byte
}

func (r *record) size() int64 { return int64(indexOverhead + headerLen + len(r.key) + len(r.value)) }

func (r *record) encode() []byte {
	b := make([]byte, crcLen, headerLen+len(r.key)+len(r.value))
	b = binary.BigEndian.AppendUint64(b, r.commit)
	b = binary.BigEndian.AppendUint64(b, uint64(r.expires))
	b = binary.BigEndian.AppendUint16(b, uint16(len(r.key)))
	b = append(append(b, r.key...), r.value...)
	binary.BigEndian.PutUint32(b, checksum(r.id, b[crcLen:]))
	return b
}

func decodeRecord(id, b []byte) (record, error) {
	if len(id) != idLen || len(b) < headerLen || binary.BigEndian.Uint32(b) != checksum(id, b[crcLen:]) {
		return record{}, fmt.Errorf("%w: record %.8x is missing or fails its checksum", errDamaged, id)
	}
	keyEnd := headerLen + int(binary.BigEndian.Uint16(b[crcLen+16:]))
	return record{
		id:      id,
		commit:  binary.BigEndian.Uint64(b[crcLen:]),
		expires: int64(binary.BigEndian.Uint64(b[crcLen+8:])),
		key:     b[headerLen:keyEnd],
		value:   b[keyEnd:],
	}, nil
}

func checksum(key, value []byte) uint32 {
	return crc32.Update(crc32.Checksum(key, castagnoli), castagnoli, value)
}

// keyEntry is what keys holds under digest for the record id.
func keyEntry(digest, id []byte) []byte {
	return binary.BigEndian.AppendUint32(append(make([]byte, 0, idLen+crcLen), id...), checksum(digest, id))
}

func soundKeyEntry(digest, entry []byte) bool {
	return len(digest) == digestLen && len(entry) == idLen+crcLen && binary.BigEndian.Uint32(entry[idLen:]) == checksum(digest, entry[:idLen])
}

func (r *record) expiryKey() []byte {
	return append(binary.BigEndian.AppendUint64(make([]byte, 0, expiryLen), uint64(r.expires)), r.id...)
}

func digestOf(key []byte) []byte {
	sum := sha256.Sum256(key)
	return sum[:digestLen]
}

func expiryAfter(now int64, ttl time.Duration) int64 {
	return now + min(int64(ttl), math.MaxInt64-now)
}
