#include "lib/device/progress.h"

#include <poll.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "lib/base/quiet_signals.h"
#include "lib/device/device.h"

namespace uroce::lib {
namespace {

using namespace std::chrono_literals;

/// A program that waits for events polls only a few times between them. After this many polls the
/// thread leaves the engines to the program.
constexpr uint32_t kSteadyPolling = 32;
constexpr Duration kSpinTime = 50us;
constexpr Duration kShortestNap = 10us;
constexpr Duration kLongestNap = 1ms;
constexpr Duration kLongestWriteWait = 200us;
constexpr int kMostVainWaits = 8;

}  // namespace

// From Linux 6.12 on, a thread with a short slice preempts a spinning one as soon as it wakes.
// Earlier kernels ignore the request, and favour sleepers anyway.
void ask_for_prompt_wakeups() {
  struct {
    uint32_t size, policy;
    uint64_t flags;
    int32_t nice;
    uint32_t priority;
    uint64_t runtime, deadline, period;
  } attributes{};
  prctl(PR_SET_TIMERSLACK, 1000);
  if (syscall(SYS_sched_getattr, 0, &attributes, sizeof attributes, 0) != 0) return;
  if (attributes.policy != SCHED_OTHER) return;
  attributes.runtime = Duration(100us).count();
  syscall(SYS_sched_setattr, 0, &attributes, 0);
}

// Waking costs up to 25 microseconds on a virtual machine, too much to do every millisecond for
// ever.
Duration nap_after(Duration idle) {
  return idle < 100ms ? std::clamp(idle / 4, kShortestNap, kLongestNap) : 4 * kLongestNap;
}

Progress::Progress(Device& device) : device_(device), sharing_(device.sharing()) {}

void Progress::start() {
  const QuietSignals quiet;
  stopping_ = false;
  thread_ = std::thread([this] { run(); });
}

void Progress::stop() {
  if (!thread_.joinable()) return;
  stopping_ = true;
  wake();
  thread_.join();
}

void Progress::after_fork() noexcept {
  // The handle names a thread that is not here: it can be neither joined nor destroyed.
  std::construct_at(&thread_);
  replace_eventfd(wakeup_, 0, 0);
  resting_until_ = Time::min();
  standing_by_ = false;
}

void Progress::wake() {
  resting_until_ = Time::min();
  add_one(wakeup_);
}

void Progress::take_over() {
  polls_.store(0, std::memory_order_relaxed);
  if (standing_by_.exchange(false)) wake();
}

// A program that trades WRITEs with its peer is about to spin on memory, and call no verb. The
// progress thread would have to preempt it for every message, so the program's own thread polls
// here until the peer's WRITE has been placed.
void Progress::after_write_completion() {
  if (posts_.exchange(0, std::memory_order_relaxed) != 1 || vain_waits_left_ <= 0) return;
  const Time start = device_.now();
  while (device_.writes_placed() == writes_at_post_.load(std::memory_order_relaxed)) {
    device_.poll();
    if (device_.now() - start < kLongestWriteWait) continue;
    --vain_waits_left_;
    return take_over();
  }
  vain_waits_left_.store(kMostVainWaits, std::memory_order_relaxed);
}

void Progress::run() {
  pthread_setname_np(pthread_self(), "uroce-progress");
  ask_for_prompt_wakeups();
  // The device's constructor holds the lock until the device is complete.
  device_.lock().unlock();
  for (uint32_t writes_seen = writes_at_post_; !stopping_;) {
    serve(writes_seen);
    stand_by();
  }
}

void Progress::serve(uint32_t& writes_seen) {
  for (Time active = device_.now(); polls_ < kSteadyPolling && !stopping_;) {
    const uint32_t placed = device_.writes_placed();
    const bool moved = device_.step() > 0;
    const Time now = device_.now();
    if (moved) active = now;
    // The program has posted since we last placed a WRITE for it, so it may be answering them.
    const bool answers = moved && device_.writes_placed() != placed &&
                         std::exchange(writes_seen, writes_at_post_) != writes_seen;
    if (answers) vain_waits_left_ = kMostVainWaits;
    // Spinning would keep the core from whoever has to act next.
    if (answers || (!moved && shares_cpu_with_peer())) active = std::min(active, now - kSpinTime);
    if (now - active >= kSpinTime) {
      rest(now - active - kSpinTime);
    } else if (!moved) {
      relax_cpu();
    }
  }
}

void Progress::stand_by() {
  standing_by_ = true;
  for (Duration nap = 4 * kSpinTime; standing_by_ && !stopping_;) {
    if (polls_.exchange(0) == 0) break;
    sleep(-1, nap);
    nap = std::min(2 * nap, kLongestNap);
  }
  standing_by_ = false;
  polls_ = 0;
}

void Progress::rest(Duration idle) {
  auto owner = device_.lock();
  const Time now = device_.now();
  pmd::Rest rest = device_.port().rest(now);
  if (rest.fd < 0) {
    rest.until = std::min(rest.until, now + nap_after(idle));
  } else {
    device_.note_sleep();
  }
  // Set first, so that a doorbell is either seen below or followed by a wake-up.
  resting_until_ = kNever;
  const Time until = std::min(rest.until, device_.next_deadline());
  resting_until_ = until;
  owner.unlock();
  // Work that is still due after a step is held up by the port, which may take a while.
  const bool was_due = std::exchange(found_work_due_, until <= now);
  const bool may_sleep = rest.until > now;
  if (may_sleep && until <= now && idle < kSpinTime && shares_cpu_with_peer()) {
    // The engine expects frames soon, which the peer cannot send while we hold the CPU.
    sched_yield();
  } else if (may_sleep && (until > now || was_due)) {
    // The port's own deadline is kept, since a frame that it holds is due then.
    sleep(rest.fd, std::max(until - now, std::min({idle / 4, kLongestNap, rest.until - now})));
  }
  resting_until_ = Time::min();
}

void Progress::sleep(int port_fd, Duration longest) {
  if (longest <= 0ns) return;
  std::array<pollfd, 2> waits{{{wakeup_.get(), POLLIN}, {port_fd, POLLIN}}};
  const timespec timeout{longest / 1s, (longest % 1s).count()};
  ppoll(waits.data(), waits.size(), &timeout, nullptr);
  if (waits[0].revents != 0) take_count(wakeup_);
}

}  // namespace uroce::lib
