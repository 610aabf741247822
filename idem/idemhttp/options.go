package idemhttp

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"reflect"
	"slices"
	"sync/atomic"

	"github.com/idemkit/idemkit/idem"
)

// An Option configures a route, on any framework. Give a route's token and status handlers
// the options of the route; they ignore those that do not concern them.
type Option struct {
	name  string
	apply func(*route) error
}

// A route holds the settings of one guard.
type route struct {
	base      *idem.Engine // as given to the constructor
	engine    *idem.Engine // with the route's policy
	operation string
	maxBody   int
	bodyTaken atomic.Bool // outer middleware has been seen to use up a body
	skipper   any         // func(C) bool, for a C that an Option cannot name

	keyOption   string // the option that chose where the key comes from
	kind        idem.Kind
	keyHeader   string
	tokenField  string
	businessKey *Source
	keyFunc     func(*Request) string
	validate    func(string) error
	optional    bool

	scheme          uint8
	covered         []Source
	fingerprintFunc func(*Request) []byte

	statusURL    *url.URL
	statusResult bool
	classify     func(*Request, Response) idem.State
	recover      func(context.Context, *Request, idem.Attempt) (Response, idem.Verdict, error)
	load         func(context.Context, string) (Response, error)
	refusal      func(context.Context, *Request, Refusal) Response
}

func newRoute(engine *idem.Engine, opts []Option) (*route, error) {
	if _, err := engine.With(); err != nil {
		return nil, err
	}
	r := &route{base: engine, engine: engine, operation: DefaultOperation, maxBody: 16 << 20, kind: idem.KindHTTP, keyHeader: HeaderKey}
	for _, opt := range opts {
		if opt.apply == nil {
			return nil, errors.New("an Option is empty: make options with the With functions")
		}
		if err := opt.apply(r); err != nil {
			return nil, fmt.Errorf("%s: %w", opt.name, err)
		}
	}
	switch token := r.kind == idem.KindToken; {
	case r.tokenField != "" && !token:
		return nil, errors.New("WithTokenField: the route takes no token: add WithSubmitToken")
	case r.optional && token:
		return nil, errors.New("WithOptionalKey: a submit token that may be left out protects nothing: drop one of the options")
	case r.optional && r.statusURL != nil:
		return nil, errors.New("WithOptionalKey: WithBackground needs a key to report on: drop one of the options")
	case r.businessKey != nil && r.operation == DefaultOperation:
		return nil, errors.New("WithBusinessKey: the sender's ids would collide with other routes' keys: add WithOperation")
	case r.covered != nil && r.scheme != 0:
		return nil, errors.New("WithBusinessKey: the covered fields and a fingerprint option both say what counts: drop one")
	}
	if r.tokenField == "" {
		r.tokenField = TokenField
	}
	if r.scheme == 0 {
		if r.scheme = schemeMeaning; r.businessKey != nil {
			r.scheme = schemeBusiness
		}
	}
	return r, nil
}

// honours reports whether r, which holds a request's key, does all that inner would do with it.
func (r *route) honours(inner *route) bool {
	sameEngine := r.base == inner.engine || reflect.ValueOf(*r.engine).Comparable() && *r.engine == *inner.engine
	return sameEngine && r.scheme == inner.scheme && reflect.DeepEqual(r.covered, inner.covered) &&
		(inner.statusURL == nil || reflect.DeepEqual(r.statusURL, inner.statusURL)) &&
		hasHook(r.fingerprintFunc, inner.fingerprintFunc) && hasHook(r.classify, inner.classify) &&
		hasHook(r.recover, inner.recover) && hasHook(r.load, inner.load) && hasHook(r.refusal, inner.refusal)
}

func hasHook[F any](has, wanted F) bool {
	w := reflect.ValueOf(wanted)
	return w.IsNil() || w.Pointer() == reflect.ValueOf(has).Pointer()
}

func option(name string, valid bool, remedy string, set func(*route)) Option {
	return Option{name, func(r *route) error {
		if !valid {
			return errors.New(remedy)
		}
		set(r)
		return nil
	}}
}

const nilFunction = "the function is nil: give one, or leave the option out"

// keyOption is an option that says where the key comes from, of which a route has one.
func keyOption(name string, valid bool, remedy string, set func(*route)) Option {
	opt := option(name, valid, remedy, set)
	return Option{name, func(r *route) error {
		if r.keyOption != "" && r.keyOption != name {
			return fmt.Errorf("%s already says where the key comes from: keep one of the two", r.keyOption)
		}
		r.keyOption = name
		return opt.apply(r)
	}}
}

// WithOperation names the route's operation. Each operation has a key space of its own, and
// the name appears in logs, metrics and store keys. The default is [DefaultOperation].
// Renaming an operation makes its keys new again.
func WithOperation(name string) Option {
	return Option{"WithOperation", func(r *route) error {
		r.operation = name
		_, err := r.engine.StoreKey(idem.ID{Kind: idem.KindHTTP, Operation: name, Key: "-"})
		return err
	}}
}

// WithPolicy gives the route its own engine settings, such as [idem.WithRetention],
// [idem.WithWait], [idem.WithRerun], [idem.WithMaxResult] or [idem.WithoutResult].
func WithPolicy(opts ...idem.Option) Option {
	return Option{"WithPolicy", func(r *route) (err error) {
		r.engine, err = r.engine.With(opts...)
		return err
	}}
}

// WithMaxBody sets the size of the largest request body. A guarded request's body is held in
// memory, and a larger one is refused with 413. The default is 16 MiB.
func WithMaxBody(bytes int) Option {
	return option("WithMaxBody", bytes > 0 && bytes <= 1<<30, fmt.Sprintf("got %d: give 1 byte to 1 GiB", bytes),
		func(r *route) { r.maxBody = bytes })
}

// WithSkipper leaves the requests unguarded for which skip returns true. C is the type that
// the scope function takes, such as *http.Request or fiber.Ctx.
func WithSkipper[C any](skip func(C) bool) Option {
	return option("WithSkipper", skip != nil, nilFunction, func(r *route) { r.skipper = skip })
}

// WithOptionalKey lets a request without a key run, unguarded, instead of refusing it.
func WithOptionalKey() Option {
	return option("WithOptionalKey", true, "", func(r *route) { r.optional = true })
}

// WithKeyHeader takes the key from another header than Idempotency-Key.
func WithKeyHeader(name string) Option {
	return keyOption("WithKeyHeader", isToken(name), fmt.Sprintf("got %q: give a header name, such as X-Request-Key", name),
		func(r *route) { r.keyHeader = name })
}

// WithKeyFunc derives the key from the request. An empty key counts as missing.
func WithKeyFunc(key func(*Request) string) Option {
	return keyOption("WithKeyFunc", key != nil, nilFunction, func(r *route) { r.keyFunc = key })
}

// WithKeyValidator refuses the keys for which validate returns an error, with 400. The
// client sees the error's text.
func WithKeyValidator(validate func(key string) error) Option {
	return option("WithKeyValidator", validate != nil, nilFunction, func(r *route) { r.validate = validate })
}

// WithBusinessKey takes the key from a value that the sender includes anyway, such as a
// webhook's event id. A request without it is refused. The route needs [WithOperation], since
// one sender's ids must not meet another's.
//
// Senders change timestamps, signatures and counters between deliveries, so the fingerprint
// covers only the method, the path and the values in covered, such as an amount. If the body
// has none of those, all of it counts, so that a misspelt name cannot hide a difference.
func WithBusinessKey(key Source, covered ...Source) Option {
	valid := key.valid() && !slices.ContainsFunc(covered, func(s Source) bool { return !s.valid() })
	return keyOption("WithBusinessKey", valid, "a Source has no valid name: give one to FromHeader, FromForm or FromJSON",
		func(r *route) { r.businessKey, r.covered = &key, append([]Source(nil), covered...) })
}

// WithSubmitToken makes the route demand a one-time token from [TokenHandler] or
// [idem.Engine.IssueToken], in the Idempotent-Token header or the form field [TokenField].
// A repeat gets the first response, and a 4xx from the handler hands the token back.
func WithSubmitToken() Option {
	return keyOption("WithSubmitToken", true, "", func(r *route) { r.kind, r.keyHeader = idem.KindToken, HeaderToken })
}

// WithTokenField names the form field that carries the token of [WithSubmitToken].
func WithTokenField(name string) Option {
	return option("WithTokenField", name != "", "the name is empty: give one, or leave the option out",
		func(r *route) { r.tokenField = name })
}

func fingerprintOption(name string, scheme uint8, identify func(*Request) []byte) Option {
	return Option{name, func(r *route) error {
		switch {
		case scheme == schemeCustom && identify == nil:
			return errors.New(nilFunction)
		case r.scheme != 0 && r.scheme != scheme:
			return errors.New("another fingerprint option already says what counts: keep one of the two")
		}
		r.scheme, r.fingerprintFunc = scheme, identify
		return nil
	}}
}

// WithRawFingerprint compares requests by their bytes instead of their meaning. It is
// faster, and refuses a retry whose JSON is spelt differently or whose multipart boundary is new.
func WithRawFingerprint() Option {
	return fingerprintOption("WithRawFingerprint", schemeRaw, nil)
}

// WithFingerprint makes two requests the same if identify returns the same bytes for both.
// Nothing else counts, not even the path. Only a hash of the bytes is stored.
func WithFingerprint(identify func(*Request) []byte) Option {
	return fingerprintOption("WithFingerprint", schemeCustom, identify)
}

// WithoutFingerprint replays the first response to any request with its key.
func WithoutFingerprint() Option {
	return fingerprintOption("WithoutFingerprint", schemeNone, nil)
}

// WithClassifier decides what a response means, for APIs that report errors inside a 200.
// classify returns [idem.StateSuccess], [idem.StateFinal], [idem.StateRetryable] or
// [idem.StateUnknown], or [idem.StateNone] to go by the status. A response that was too large
// or broke off goes by its status. What a handler says through [Fail] takes precedence.
func WithClassifier(classify func(*Request, Response) idem.State) Option {
	return option("WithClassifier", classify != nil, nilFunction, func(r *route) { r.classify = classify })
}

// WithRecover has a retry that finds an unknown outcome ask hook what became of the attempt,
// for instance by looking up its [idem.Attempt.ProviderKey]. With [idem.Done] the response is
// stored and replayed, and with [idem.NotDone] the handler runs. Anything else, or an error,
// keeps the key held. One caller at a time asks; the others are told that it is in progress.
func WithRecover(hook func(ctx context.Context, req *Request, attempt idem.Attempt) (Response, idem.Verdict, error)) Option {
	return option("WithRecover", hook != nil, nilFunction, func(r *route) { r.recover = hook })
}

// WithReference stores only the id that the handler gives to [SetReference], and has a replay
// call load with it. It suits large or sensitive responses. A success without an id is not
// kept, and failures are stored as usual.
//
// The first status and Location fill in for those that load leaves out. If load fails the
// retry gets 503, or 410 for [idem.ErrResultNotKept]; the handler does not run again.
func WithReference(load func(ctx context.Context, id string) (Response, error)) Option {
	return option("WithReference", load != nil, nilFunction, func(r *route) { r.load = load })
}

// WithBackground lets the route's handler pass long work to [Go]. statusURL is where the
// route's [StatusHandler] is served; clients get it with the key added to its query.
func WithBackground(statusURL string) Option {
	u, err := url.Parse(statusURL)
	return option("WithBackground", err == nil && statusURL != "",
		fmt.Sprintf("got %q: give the status handler's URL, such as /exports/status", statusURL),
		func(r *route) { r.statusURL = u })
}

// WithStatusResult lets [StatusHandler] show the stored response along with the state. Put
// that handler behind the same authorisation as the route.
func WithStatusResult() Option {
	return option("WithStatusResult", true, "", func(r *route) { r.statusResult = true })
}

// WithRefusal replaces the body of every refusal, for APIs with an envelope of their own.
// The refusal's status, Retry-After, Location and Cache-Control fill in for those that render
// leaves out. Return [Refusal.Response] for the standard answer.
func WithRefusal(render func(ctx context.Context, req *Request, refusal Refusal) Response) Option {
	return option("WithRefusal", render != nil, nilFunction, func(r *route) { r.refusal = render })
}
