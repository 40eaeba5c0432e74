// A device under a flood, and a friend with whom it trades checked data all the while.
#pragma once

#include "test/cm/program.h"
#include "test/packets/codec.h"

namespace uroce::test {

class Siege {
 public:
  /// Gives the flood's frame of that number.
  using Source = std::function<Frame(uint32_t)>;

  struct Outcome {
    /// The most that the heap grew in the first half, and by how much the second half topped that.
    int64_t growth;
    int64_t late_growth;
    /// The traffic of the worst tenth of a second, over that of one with no flood.
    double worst_share;
    /// How often every QP had to look up its next hop again.
    uint32_t epochs;
  };

  static constexpr uint32_t kFramesPerSecond = 6000;

  Siege();

  /// Fails if a transfer does, or if anything is logged.
  Outcome flood(Duration duration, const Source& source);
  /// Fails unless the friend can connect, once the flood's neighbours have been given up.
  void check_connects();

  /// Stranger `number` is on the link, and never answers.
  [[nodiscard]] static IpAddress stranger(uint32_t number, uint8_t gid = kIpv4Gid);
  [[nodiscard]] packets::Envelope from(const IpAddress& source) const;

  World world;
  Program victim;
  Program ally;
  /// Runs after each few frames.
  std::function<void()> victims_program = [] {};

 private:
  void tick();
  void post_transfer(uint64_t number) const;
  uint64_t transfers_in_window(const std::function<void()>& before_tick);

  QpPair pair_;
  uint64_t transfers_ = 0;
  uint64_t usual_transfers_ = 0;
};

/// Counts the lines of every level that reach the program's log function, while it lives.
class LogCount {
 public:
  LogCount();
  LogCount(const LogCount&) = delete;
  LogCount& operator=(const LogCount&) = delete;
  ~LogCount();

  uint64_t lines = 0;
};

}  // namespace uroce::test
