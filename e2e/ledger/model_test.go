package ledger_test

import (
	"cmp"
	"encoding/json"
	"flag"
	"fmt"
	"math/rand/v2"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/semel-proxy/semel/e2e/internal/harness"
)

var (
	stories = flag.Int("stories", 48, "how many stories the model test plays")
	seed    = flag.Uint64("seed", 1, "the seed of their steps")
)

// Each story is one guest's: random steps about one room, and then an abort.
// Eight go on at once, over three sidecars that are restarted, killed and given
// new policies meanwhile. The hotel notes any effect that came twice.
func TestRandomStories(t *testing.T) {
	t.Parallel()
	site := harness.New(t)
	site.Store()
	site.Policy(hotelPolicy(""))
	w := &world{site: site, hotel: newHotel(site)}
	for i := range w.sidecars {
		w.sidecars[i].Store(site.Sidecar())
	}

	var guests sync.WaitGroup
	var begun atomic.Int64
	for range 8 {
		guests.Go(func() {
			for n := begun.Add(1); n <= int64(*stories); n = begun.Add(1) {
				s := &story{world: w, guest: guest{w.hotel, fmt.Sprint("room-", n)}, t: t, random: rand.New(rand.NewPCG(*seed, uint64(n)))}
				s.play()
			}
		})
	}
	for turn := 0; begun.Load() < int64(*stories); turn++ {
		w.disturb(turn)
		harness.Eventually(t, "more stories", func() bool { return begun.Load() >= int64(min(8+4*turn, *stories)) })
	}
	guests.Wait()
	t.Logf("%d stories: %d requests reached the hotel, and made %d bookings", *stories, w.hotel.Count(), len(w.hotel.bookings))
}

type world struct {
	site     *harness.Site
	hotel    *hotel
	sidecars [3]atomic.Pointer[harness.Sidecar]
}

func (w *world) disturb(turn int) {
	w.site.Policy(hotelPolicy(fmt.Sprint("-", turn)))
	old := w.sidecars[turn%len(w.sidecars)].Swap(w.site.Sidecar())
	if turn%8 == 1 {
		old.Kill()
	} else {
		old.Stop()
	}
}

type story struct {
	*world
	guest
	t      *testing.T
	random *rand.Rand
	log    []string

	lastUndo func(*harness.Sidecar) harness.Reply
	// unknown is the call that a reply last said so of, and blind one that was
	// resolved with no result. Semel cannot link an undo to that.
	unknown, blind string
}

func (s *story) note(format string, args ...any) { s.log = append(s.log, fmt.Sprintf(format, args...)) }

func (s *story) fail(format string, args ...any) {
	s.t.Errorf("%s: %s, after:\n%s", s.room, fmt.Sprintf(format, args...), strings.Join(s.log, "\n"))
}

func (s *story) via() *harness.Sidecar { return s.sidecars[s.random.IntN(len(s.sidecars))].Load() }

func (s *story) play() {
	steps := []func(){s.create, s.create, s.create, s.undo, s.undo, s.undoAgain, s.overtake, s.settle}
	for s.create(); s.random.IntN(10) > 0; {
		steps[s.random.IntN(len(steps))]()
	}
	s.abort()
	for _, wrong := range s.wrongsOf(s.room) {
		s.fail("%s", wrong)
	}
}

// race makes a call up to three times at once, and may lose one's request or reply.
func (s *story) race(action string, call func(*harness.Sidecar) harness.Reply) (replies []harness.Reply) {
	f := []fault{{lostRequest: true}, {lostReply: true}, {}, {}, {}, {}}[s.random.IntN(6)]
	s.next(action, s.room, f)
	var pending []<-chan harness.Reply
	for range 1 + s.random.IntN(3) {
		via := s.via()
		pending = append(pending, background(func() harness.Reply { return call(via) }))
	}
	for _, done := range pending {
		reply := <-done
		if replies = append(replies, reply); reply.Code() == "outcome_unknown" {
			s.unknown = reply.Call()
		}
		s.note("%s %v: %d %s %s", action, f, reply.Status, cmp.Or(reply.Code(), reply.Outcome()), idOf(reply))
	}
	return replies
}

func (s *story) create() {
	for _, reply := range s.race("book", s.book) {
		standing := s.standing(s.room)
		if id := idOf(reply); id != "" && id != standing || reply.Code() == "already_done" && standing == "" {
			s.fail("a booking was reported, and %q stands", standing)
		}
	}
}

// chooseUndo returns nil if the guest has nothing that it may undo.
func (s *story) chooseUndo() func(*harness.Sidecar) harness.Reply {
	id, how := s.standing(s.room), []func(*harness.Sidecar, string) harness.Reply{s.refund, s.remove}[s.random.IntN(2)]
	if id == "" || s.blind != "" {
		return nil
	}
	s.lastUndo = func(via *harness.Sidecar) harness.Reply { return how(via, id) }
	return s.lastUndo
}

func (s *story) undo() {
	if s.chooseUndo() != nil {
		s.undoAgain()
	}
}

func (s *story) undoAgain() {
	if s.lastUndo != nil {
		s.race("undo", s.lastUndo)
	}
}

// overtake undoes a booking whose reply is still on its way.
func (s *story) overtake() {
	if s.standing(s.room) != "" {
		return
	}
	gate, via := harness.NewGate(s.t), s.via()
	s.next("book", s.room, fault{slow: gate})
	slow := background(func() harness.Reply { return s.book(via) })
	for len(slow) == 0 && s.standing(s.room) == "" {
		time.Sleep(time.Millisecond)
	}
	s.note("overtake")
	s.undo()
	gate.Open()
	<-slow
}

// settle is an operator who asks the hotel about the last unknown call.
func (s *story) settle() {
	var call struct {
		Status string `json:"task_status"`
		Key    string `json:"upstream_key"`
	}
	if s.unknown == "" {
		return
	}
	id := s.unknown
	_ = json.Unmarshal([]byte(s.site.Semel("calls", "show", id, "--json").Stdout), &call)
	if s.unknown = ""; call.Status != "unknown" {
		return
	}
	switch made, happened := s.effectOf(call.Key); {
	case !happened:
		s.resolve(id, "failed")
	case made == "":
		s.resolve(id, "succeeded")
	case made != s.standing(s.room):
		s.resolve(id, "compensated")
	case s.lastUndo == nil && s.random.IntN(2) == 0:
		s.resolve(id, "succeeded")
		s.blind = id
	default:
		s.giveResult(id)
	}
}

func (s *story) giveResult(id string) {
	s.resolve(id, "succeeded", "--result", s.site.Write(s.room+".json", fmt.Sprintf(`{"id":%q}`, s.standing(s.room))))
}

func (s *story) resolve(id, as string, flags ...string) {
	s.note("resolve %s as %s %s", id, as, flags)
	if out := s.site.Semel(append([]string{"calls", "resolve", id, "--as", as}, flags...)...); out.Code != 0 {
		s.fail("resolving: %s", out.Stderr)
	}
}

var toResolve = regexp.MustCompile(`calls resolve (\S+) --as succeeded`)

// abort may race with an undo by the guest, and is done again until it is through.
func (s *story) abort() {
	s.next("undo", s.room, []fault{{lostRequest: true}, {lostReply: true}, {}, {}}[s.random.IntN(4)])
	undone := background(func() bool { return true })
	if undo, via, delay := s.chooseUndo(), s.via(), s.random.IntN(200); undo != nil && delay < 150 {
		s.note("undo during the abort")
		undone = background(func() bool { time.Sleep(time.Duration(delay) * time.Millisecond); return undo(via).Err == nil })
	}
	for try := 1; ; try++ {
		out := s.site.Semel("tasks", "abort", s.room)
		s.note("abort: %d %s", out.Code, out.Stderr)
		if undone != nil {
			<-undone
			undone = nil
		}
		if out.Code == 0 {
			break
		} else if try == 12 {
			s.fail("the abort does not end")
			break
		}
		if named := toResolve.FindStringSubmatch(out.Stdout + out.Stderr); named != nil {
			s.unknown = named[1]
			s.settle()
		} else if s.blind != "" {
			s.giveResult(s.blind)
			s.blind = ""
		}
	}
	if standing := s.standing(s.room); standing != "" {
		s.fail("%s stands after the abort", standing)
	}
}
