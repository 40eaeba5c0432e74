// Adaptive polling. The program's own calls drive the engines while they keep coming. The
// progress thread takes over when they stop. It polls while there is traffic, sleeps when there is
// none, and stands by, with short naps, while the program polls again.
#pragma once

#include <sched.h>

#include <atomic>
#include <bit>
#include <thread>

#include "lib/base/event_fd.h"
#include "pmd/sharing.h"
#include "roce/base/time.h"

namespace uroce::lib {

class Device;

/// Asks the scheduler to run this thread as soon as it wakes, even beside one that spins.
void ask_for_prompt_wakeups();

/// How long to sleep if the port cannot wake us, and has had no traffic for `idle`.
Duration nap_after(Duration idle);

class Progress {
 public:
  explicit Progress(Device& device);
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress() { stop(); }

  void start();
  void stop();
  /// In the child of a fork(), where the thread is then stopped.
  void after_fork() noexcept;

  // Threads of the program may race on these counts. They are only hints, so they spare the
  // atomic instruction.
  void note_poll(size_t frames) {
    bump(polls_);
    if (frames != 0) return empty_polls_.store(0, std::memory_order_relaxed);
    if (should_yield(bump(empty_polls_))) sched_yield();
  }
  void note_post(uint32_t writes_placed) {
    bump(posts_);
    empty_polls_.store(0, std::memory_order_relaxed);
    writes_at_post_.store(writes_placed, std::memory_order_relaxed);
  }

  /// Whether the thread sleeps until a deadline or a frame. If not, wake_by() does nothing.
  [[nodiscard]] bool is_resting() const { return resting_until_.load() != Time::min(); }

  /// An engine has something to do at `deadline`.
  void wake_by(Time deadline) {
    if (deadline < resting_until_.load()) wake();
  }

  /// The program is about to sleep until an event.
  void take_over();

  /// The program has just been given the completion of a WRITE, and its CQ is empty.
  void after_write_completion();

 private:
  static uint32_t bump(std::atomic<uint32_t>& count) {
    const uint32_t next = count.load(std::memory_order_relaxed) + 1;
    count.store(next, std::memory_order_relaxed);
    return next;
  }

  [[nodiscard]] bool shares_cpu_with_peer() const {
    return sharing_ != nullptr && sharing_->shares_cpu_with_peer();
  }

  /// Unlike with a NIC, what the program waits for may need its core: a peer, or our thread.
  [[nodiscard]] bool should_yield(uint32_t empty_polls) const {
    // A peer behind a port seldom needs this core, and a yield between two of its bursts would give
    // a background job a whole time slice.
    if (sharing_ == nullptr) return empty_polls % 4096 == 0;
    if (empty_polls % 128 == 0) return true;
    // Spinning only delays a peer on this CPU, so the 8th, 16th, 32nd and 64th poll yield too. A
    // program that polls fewer times between its posts is not waiting.
    return empty_polls >= 8 && std::has_single_bit(empty_polls) && shares_cpu_with_peer();
  }

  void run();
  void serve(uint32_t& writes_seen);
  void stand_by();
  void rest(Duration idle);
  void sleep(int port_fd, Duration longest);
  void wake();

  Device& device_;
  /// Null unless other processes share the port.
  const pmd::Sharing* const sharing_;
  /// The program's polls since the thread last took over.
  std::atomic<uint32_t> polls_ = 0;
  /// Since the last frame or post.
  std::atomic<uint32_t> empty_polls_ = 0;
  /// The program's posts since the last WRITE completion.
  std::atomic<uint32_t> posts_ = 0;
  std::atomic<uint32_t> writes_at_post_ = 0;
  /// How many more times after_write_completion() may wait in vain before it stops waiting.
  std::atomic<int> vain_waits_left_ = 0;
  std::atomic<Time> resting_until_ = Time::min();
  std::atomic<bool> standing_by_ = false;
  std::atomic<bool> stopping_ = false;
  /// Whether an engine had work due at the thread's last rest.
  bool found_work_due_ = false;
  /// Ends the thread's sleep.
  Descriptor wakeup_ = opened(eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC), "cannot make an eventfd");
  std::thread thread_;
};

}  // namespace uroce::lib
