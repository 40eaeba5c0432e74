// Whether a post is sent at once, for latency, or waits for the next poll to share a burst.
#pragma once

#include <cstdint>
#include <utility>

#include "roce/transport/context.h"

namespace uroce::lib {

/// A series is the posts to one engine between two of its polls.
class PostBatching {
 public:
  /// Counts a post to `qp`, and returns whether to send it now.
  bool goes_at_once(const roce::Context& engine, const roce::Qp& qp, bool has_progress_thread) {
    const uint32_t earlier = series_++;
    if (earlier == 0) return true;
    // A program with a progress thread need never poll, so its first few posts go too. But on a
    // socket each would be a system call, so there they wait if the last series was long.
    return has_progress_thread && earlier < kFew && qp.sends.size() <= kFew &&
           (engine.status().receive_buffer == 0 || last_series_ <= kFew);
  }

  /// A poll begins. Returns whether the series had several posts.
  bool end_series() {
    const uint32_t series = std::exchange(series_, 0);
    if (series > 1) last_series_ = series;
    return series > 1;
  }

 private:
  static constexpr uint32_t kFew = 8;

  uint32_t series_ = 0;
  /// The length of the latest series of several posts.
  uint32_t last_series_ = 0;
};

}  // namespace uroce::lib
