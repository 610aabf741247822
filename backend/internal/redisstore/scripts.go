package redisstore

import (
	"crypto/sha1"
	"encoding/hex"
)

type script struct{ source, sha string }

func newScript(source string) *script {
	sum := sha1.Sum([]byte(source))
	return &script{source, hex.EncodeToString(sum[:])}
}

// luaOnPrimary makes a script that wrote nothing fail on a replica, whose copy may lag, by
// trying a write that changes nothing. A primary that refuses writes may still answer.
const luaOnPrimary = `
local key = KEYS[1]
if key then
  local tried
  if redis.call('EXISTS', key) == 1 then tried = redis.pcall('RENAMENX', key, key) else tried = redis.pcall('DEL', key) end
  if type(tried) == 'table' and string.find(tried.err or '', 'READONLY', 1, true) then
    return {err = 'READONLY the server is a replica'}
  end
end
`

// readScript returns the value of its key and the milliseconds that it has left, or nothing.
var readScript = newScript(luaOnPrimary + `
local value = redis.call('GET', key)
if not value then return {} end
return {value, redis.call('PTTL', key)}
`)

// The modes of writeScript.
const (
	modePut   = "put"   // each key must be absent
	modeSwap  = "swap"  // each key must hold the old value
	modeSmall = "small" // the same, and on a full server too
)

// What writeScript answers for a key, other than the value that was in the way or nil.
const (
	codeApplied = 1
	codeFull    = 2
	codeForeign = 3
)

// writeScript compares and sets any number of keys. Its arguments are a mode and, for each
// key, the old value, the new one (empty to delete) and its life in milliseconds.
//
// Redis checks its memory limit only until a script's first write. That lets a small swap
// through behind a PEXPIRE, and it is why modes do not share a call and why the writes that
// change nothing come last. Those are for a key that already holds the new value, or what beat
// a swap: WAIT covers only what its own connection wrote, and that value came by another.
var writeScript = newScript(`
local call, pcall, mode = redis.call, redis.pcall, ARGV[1]
local answers, own, wrote = {}, {}, false
for i = 1, #KEYS do
  local key, new = KEYS[i], ARGV[3*i]
  local expected = mode ~= 'put' and ARGV[3*i-1]
  local answer = pcall('GET', key)
  if type(answer) == 'table' then
    if not string.find(answer.err, 'WRONGTYPE', 1, true) then return answer end
    answer = 3
  elseif answer == expected then
    answer = 1
    if new == '' then
      call('DEL', key)
    else
      local failure = pcall('SET', key, new, 'PX', ARGV[3*i+1])
      failure = type(failure) == 'table' and failure.err
      if failure and not string.find(failure, 'OOM', 1, true) then
        return {err = string.match(failure, 'READONLY.*') or failure}
      elseif failure and mode == 'small' then
        call('PEXPIRE', key, ARGV[3*i+1])
        call('SET', key, new, 'PX', ARGV[3*i+1])
      elseif failure then
        answer = 2
      end
    end
    wrote = wrote or answer == 1
  elseif answer == new or (answer and expected and new ~= '') then
    own[#own+1] = key
  end
  answers[i] = answer
end
for _, key in ipairs(own) do
  local life = call('PTTL', key)
  if life >= 0 then call('PEXPIRE', key, math.max(life, 1)) end
end
if wrote then return answers end
` + luaOnPrimary + `
return answers
`)
