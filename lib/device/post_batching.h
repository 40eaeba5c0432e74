// Whether a post is sent at once, for latency, or waits for the next poll to share a burst.
#pragma once

#include <cstdint>
#include <utility>

#include "roce/transport/context.h"

namespace uroce::lib {

/// A run is the posts to one engine between two of its polls.
class PostBatching {
 public:
  /// Counts a post to `qp`, and returns whether to send it now.
  bool goes_at_once(const roce::Context& engine, const roce::Qp& qp, bool has_progress_thread) {
    const uint32_t earlier = run_++;
    if (earlier == 0) return true;
    // A program with a progress thread need never poll, so its first few posts go too. But on a
    // socket each would be a system call, so there they wait if the last run was long.
    return has_progress_thread && earlier < kFew && qp.sends.size() <= kFew &&
           (engine.status().receive_buffer == 0 || last_run_ <= kFew);
  }

  /// A poll begins. Returns whether the run had several posts.
  bool end_run() {
    const uint32_t run = std::exchange(run_, 0);
    if (run > 1) last_run_ = run;
    return run > 1;
  }

 private:
  static constexpr uint32_t kFew = 8;

  uint32_t run_ = 0;
  /// The length of the latest run of several posts.
  uint32_t last_run_ = 0;
};

}  // namespace uroce::lib
