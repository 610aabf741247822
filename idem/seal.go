package idem

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/sha256"
	"errors"
)

const sealKeySize = 32

// A keyring seals with its first key and opens with any.
//
// Each record gets an AES-256-GCM key of its own, derived by HKDF-SHA256 from the ring's
// key and the store key. That binds a result to its store key, and lifts GCM's limit of
// 2^32 random nonces per key, which a busy service would reach in days. The associated
// data ties each field to its role and to the record's state, flags and fingerprint.
type keyring [][sealKeySize]byte

var errSealed = errors.New("its result is sealed, and no key given to WithSealing opens it")

func (k keyring) seal(storeKey string, rec *record) {
	rec.flags |= flagSealed
	aead := recordCipher(k[0], storeKey)
	if rec.value != nil {
		rec.value = aead.Seal(nil, nil, rec.value, associatedData(rec, tagValue))
	}
	if rec.summary != nil {
		rec.summary = aead.Seal(nil, nil, rec.summary, associatedData(rec, tagSummary))
	}
}

func (k keyring) open(storeKey string, rec *record) (value, summary []byte, err error) {
	for _, secret := range k {
		aead := recordCipher(secret, storeKey)
		value, valueErr := openField(aead, rec.value, associatedData(rec, tagValue))
		summary, summaryErr := openField(aead, rec.summary, associatedData(rec, tagSummary))
		if valueErr == nil && summaryErr == nil {
			return value, summary, nil
		}
	}
	return nil, nil, errSealed
}

func openField(aead cipher.AEAD, sealed, associated []byte) ([]byte, error) {
	if sealed == nil {
		return nil, nil
	}
	return aead.Open([]byte{}, nil, sealed, associated) // an empty value is kept, so not nil
}

func associatedData(rec *record, tag byte) []byte {
	return append([]byte{tag, byte(rec.state), rec.flags, rec.fingerprint.Scheme}, rec.fingerprint.Sum[:]...)
}

func recordCipher(secret [sealKeySize]byte, storeKey string) cipher.AEAD {
	key := must(hkdf.Key(sha256.New, secret[:], nil, "idemkit seal 1 "+storeKey, sealKeySize))
	return must(cipher.NewGCMWithRandomNonce(must(aes.NewCipher(key))))
}

// must is for constructors that fail only on sizes, which are constants here.
func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}
