// Package idem runs work once per key and gives every retry the first result.
//
// An [Engine] keeps one record per key in a [Store] and moves it through one state
// machine. [Do] guards a function; package idemhttp and the adapters guard routes.
//
// For one operation, scope and key, under the default settings, within the retention
// period and as long as the store keeps what it acknowledged:
//
//  1. Work that succeeded never runs again. A retry gets its result, or [ErrResultNotKept].
//  2. Two attempts never overlap, however slow the first is.
//  3. Work that reported a failure may be retried, and the next attempt is told so.
//  4. Work whose owner vanished is not rerun unless the application says so.
//  5. No scope sees another's result, and a key reused for another request is refused.
//  6. When the store cannot be reached, the work does not run.
//
// Most programs need only [New], [Do] and the options. Inside the work, [AttemptFrom],
// [Permanent], [Unknown] and [Irreversible] describe and steer the attempt. Operators
// use [Engine.Inspect], [Engine.List] and [Engine.Resolve]. [Engine.Begin] and [Claim] are
// for authors of a new transport, and [Store] for authors of a new backend.
package idem
