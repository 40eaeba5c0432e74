// Two ways to put large frames in a ring, and the choice between them.
//
// An ordinary store must first take ownership of its line from the reader's core. That is quick if
// the two cores share a cache, and then building a frame in the ring is best. Between chiplets or
// sockets it is several times slower than a non-temporal store, which goes to memory and fetches
// nothing. The scheduler, or a hypervisor, may move either process at any time, so both are timed.
#pragma once

#ifdef __x86_64__
#include <emmintrin.h>
#endif

#include "roce/base/frame_ring.h"
#include "roce/base/time.h"

namespace uroce::rings {

/// Copies a frame between two cells. Call finish_streaming() before publishing it.
inline void stream_frame(uint8_t* to, const uint8_t* from, size_t size) {
  size_t done = 0;
#ifdef __x86_64__
  // The first line has the stamp, and so takes ordinary stores, as does a last one that is not
  // full.
  done = FrameRing::kLineSize - offsetof(FrameRing::Cell, frame);
  std::memcpy(to, from, done);
  for (; done + FrameRing::kLineSize <= size; done += FrameRing::kLineSize) {
    auto* line = reinterpret_cast<__m128i*>(to + done);
    const auto* source = reinterpret_cast<const __m128i*>(from + done);
    for (size_t part = 0; part < FrameRing::kLineSize / sizeof *line; ++part) {
      _mm_stream_si128(line + part, _mm_load_si128(source + part));
    }
  }
#endif
  std::memcpy(to + done, from + done, size - done);
}

/// Orders non-temporal stores before later stores.
inline void finish_streaming() {
#ifdef __x86_64__
  _mm_sfence();
#endif
}

class BulkCopyChoice {
 public:
  /// Smaller frames are always built in the ring.
  static constexpr size_t kSmallestStreamed = 1024;

  [[nodiscard]] bool streams() const { return streams_; }

  /// Records that a burst with `bytes` in large frames took `time`, copied as streams() chose.
  void note_burst(size_t bytes, Duration time) {
    constexpr size_t kSmallestTimed = 16 * 1024;
    constexpr uint32_t kBurstsPerTrial = 64;
    if (bytes < kSmallestTimed) return;
    // An interrupt or a page fault makes a burst slower and never faster, so a cost falls at once
    // and rises in steps.
    float& cost = streams_ ? streaming_cost_ : in_place_cost_;
    const float seen = static_cast<float>(time.count()) / static_cast<float>(bytes);
    cost = cost > 0 ? std::min(seen, cost * 1.5F) : seen;
    // Streaming must win clearly, because it also makes the reader fetch from memory.
    const bool is_streaming_better =
        streaming_cost_ > 0 && streaming_cost_ * 1.25F < in_place_cost_;
    streams_ = is_streaming_better != (++bursts_ % kBurstsPerTrial == 0);
  }

 private:
  bool streams_ = false;
  uint32_t bursts_ = 0;
  /// In nanoseconds a byte, or 0 until it has been tried.
  float in_place_cost_ = 0;
  float streaming_cost_ = 0;
};

}  // namespace uroce::rings
