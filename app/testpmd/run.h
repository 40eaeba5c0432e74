#pragma once

#include "app/testpmd/outcome.h"
#include "app/testpmd/traffic.h"

namespace uroce::testpmd {

/// One end's part in one plan: its lanes, its traffic and its clock. The port is impaired from
/// start() to end().
class Run {
 public:
  Run(const Device& device, const Plan& plan, Role role, const FixedIds& fixed);

  [[nodiscard]] const Plan& plan() const { return lanes_.plan(); }
  [[nodiscard]] const Lanes& lanes() const { return lanes_; }
  [[nodiscard]] Traffic& traffic() const { return *traffic_; }
  [[nodiscard]] bool running() const { return running_; }
  [[nodiscard]] Interval age(Instant now) const { return now - began_; }

  /// Call it until it returns true, and then connect() and start().
  bool warm() { return lanes_.warm(); }
  void connect(const ibv_ah_attr& path, const LaneIds& remote);
  void start();
  /// For a target that was ready long before its first message.
  void restart_clock(Instant now);

  /// Keeps the totals fresh, and if `aloud` prints them each second.
  void observe(Instant now, bool aloud);

  /// So far.
  [[nodiscard]] RunResult result(Instant now) const;
  RunResult end(Instant now);

 private:
  const Device& device_;
  Role role_;
  Lanes lanes_;
  std::unique_ptr<Traffic> traffic_;
  bool running_ = false;
  Instant began_;
  Instant next_survey_;
  Instant last_printed_;
  uint64_t messages_printed_ = 0;
};

}  // namespace uroce::testpmd
