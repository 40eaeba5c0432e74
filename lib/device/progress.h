// Adaptive polling. The program's own calls drive the engines while they keep coming; a helper
// thread takes over when they stop, polls while there is traffic, and sleeps when there is none.
#pragma once

#include <sched.h>

#include <atomic>
#include <thread>

#include "lib/base/event_fd.h"
#include "roce/base/time.h"

namespace uroce::lib {

class Device;

/// For a thread that sleeps between bursts, beside others that may spin.
void ask_for_prompt_wakeups();

/// How long to sleep beside a port that cannot wake us, after so long without traffic.
Duration nap_after(Duration idle);

class Progress {
 public:
  explicit Progress(Device& device) : device_(device) {}
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress() { stop(); }

  void start();
  void stop();
  /// In the child, where it is then stopped.
  void after_fork() noexcept;

  // Threads of the program may race on these counts. They are only hints, so they spare the
  // atomic instruction.
  void note_poll(size_t frames) {
    bump(polls_);
    if (frames != 0) return empty_polls_.store(0, std::memory_order_relaxed);
    // With a NIC, spinning costs nobody else. Here the peer, or the helper, may need this core.
    if (bump(empty_polls_) % kPollsPerYield == 0) sched_yield();
  }
  void note_post(uint32_t writes_placed) {
    bump(posts_);
    writes_at_post_.store(writes_placed, std::memory_order_relaxed);
  }

  /// An engine has something to do at `deadline`.
  void wake_by(Time deadline) {
    if (deadline < resting_until_.load()) wake();
  }

  /// The program is about to sleep until an event.
  void take_over();

  /// The program has just been given the completion of a WRITE, and its CQ is empty.
  void after_write_completion();

 private:
  static constexpr uint32_t kPollsPerYield = 128;

  static uint32_t bump(std::atomic<uint32_t>& count) {
    const uint32_t next = count.load(std::memory_order_relaxed) + 1;
    count.store(next, std::memory_order_relaxed);
    return next;
  }

  void run();
  void serve(uint32_t& writes_seen);
  void stand_by();
  void rest(Duration idle);
  void sleep(int port_fd, Duration longest);
  void wake();

  Device& device_;
  /// Since the helper last took over.
  std::atomic<uint32_t> polls_ = 0;
  std::atomic<uint32_t> empty_polls_ = 0;
  /// Since the last WRITE completion.
  std::atomic<uint32_t> posts_ = 0;
  std::atomic<uint32_t> writes_at_post_ = 0;
  /// How many more times waiting for a peer's WRITE may come to nothing before it is given up.
  std::atomic<int> patience_ = 0;
  std::atomic<Time> resting_until_ = Time::min();
  std::atomic<bool> standing_by_ = false;
  std::atomic<bool> stopping_ = false;
  /// At the helper's last rest.
  bool found_work_due_ = false;
  Descriptor bell_ = opened(eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC), "cannot make an eventfd");
  std::thread thread_;
};

}  // namespace uroce::lib
