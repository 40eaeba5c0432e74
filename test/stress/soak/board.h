// What the soak's processes share: who is where, orders from the supervisor, and their tallies.
#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <cstdint>
#include <utility>

#include "roce/base/time.h"

namespace uroce::soak {

using namespace std::chrono_literals;

/// All three are on one bridge, and the first and the last also share a memif link. The first two
/// live from start to end, and the last is killed again and again.
enum Member : uint8_t { kFirstAnchor, kSecondAnchor, kVictim, kMembers };

enum class Phase : uint8_t { running, draining, closing };

/// How long anything may stand still before that is a failure.
inline constexpr Duration kWatchdog = 60s;

struct Board {
  using Count = std::atomic<uint64_t>;

  struct Seat {
    std::atomic<bool> is_listening;
    /// It has no connection, and will begin no more.
    std::atomic<bool> is_drained;
    Count heap_bytes;
  };

  uint64_t seed = 0;
  std::atomic<Phase> phase;
  /// Counts up before each kill.
  std::atomic<uint32_t> life = 1;
  /// The last life in which the victim saw a connection through on each of its routes.
  std::atomic<uint32_t> proven_life;
  std::array<Seat, kMembers> seats;

  Count completions;
  Count flushes;
  Count bytes_checked;
  // Each connection counts once at each end.
  Count finished;
  Count cut;
  Count rejected;
  Count bereaved;
  Count unanswered;
  Count frames_impaired;
  Count packets_resent;
  Count mbufs_lost;
};

/// Leaves out the time for which the process was stopped.
class AwakeClock {
 public:
  Duration tick() {
    const auto now = std::chrono::steady_clock::now();
    const Duration gap = now - std::exchange(last_, now);
    if (gap > kPause) ++pauses_;
    return awake_ += std::min(gap, kPause);
  }
  [[nodiscard]] uint32_t pauses() const { return pauses_; }

 private:
  static constexpr Duration kPause = 1s;

  std::chrono::steady_clock::time_point last_ = std::chrono::steady_clock::now();
  Duration awake_{};
  uint32_t pauses_ = 0;
};

/// The whole life of one of the processes. Throws Error at the first thing that is wrong.
void run_member(Board& board, Member member);

}  // namespace uroce::soak
