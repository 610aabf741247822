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

// readScript returns, for each key, its value and the milliseconds that it has left, or nil.
var readScript = newScript(luaOnPrimary + `
local answers = {}
for i, key in ipairs(KEYS) do
  local answer = redis.pcall('GET', key)
  if type(answer) == 'table' then
    if not string.find(answer.err, 'WRONGTYPE', 1, true) then return answer end
    answer = 3
  elseif answer then
    answer = {answer, redis.call('PTTL', key)}
  end
  answers[i] = answer
end
return answers
`)

// Calls of one mode can share a script. All but the first are arguments of writeScript.
const (
	modeRead  = "read"
	modePut   = "put"   // each key must be absent
	modeSwap  = "swap"  // each key must hold the old value
	modeSmall = "small" // the same, and on a full server too
)

// What a script answers for a key, other than its value or nil.
const (
	codeApplied = 1
	codeFull    = 2
	codeForeign = 3
)

// writeScript compares and sets any number of keys. Its arguments are a mode and, for each
// key, the old value, the new one (empty to delete) and its life in milliseconds.
//
// Each call from a script costs as much as a command, so one MGET reads for all swaps. A key is
// read again if it came earlier in the batch, or if MGET gave nil, as it does for other types.
//
// Redis checks its memory limit only until a script's first write. That lets a small swap
// through behind a PEXPIRE, and it is why modes do not share a call and why the writes that
// change nothing come last. Those are for a key that already holds the new value, or what beat
// a swap: WAIT covers only what its own connection wrote, and that value came by another.
var writeScript = newScript(`
local call, pcall, type, KEYS, ARGV, mode = redis.call, redis.pcall, type, KEYS, ARGV, ARGV[1]
local answers, own, read, wrote = {}, {}, {}, false
if KEYS[2] and mode ~= 'put' then
  answers = pcall('MGET', unpack(KEYS))
  if answers.err then answers = {} end
end
for i = 1, #KEYS do
  local key, new = KEYS[i], ARGV[3*i]
  local expected = mode ~= 'put' and ARGV[3*i-1]
  local answer = not read[key] and answers[i] or pcall('GET', key)
  read[key] = true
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
