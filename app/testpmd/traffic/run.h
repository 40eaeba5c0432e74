#pragma once

#include "app/testpmd/report/outcome.h"
#include "app/testpmd/traffic/traffic.h"

namespace uroce::testpmd {

/// One end's part in one plan: its QPs, its traffic and its clock. The port is impaired from
/// start() to end().
class Run {
 public:
  Run(const Device& device, const Plan& plan, Role role, const FixedIds& fixed);

  [[nodiscard]] const Plan& plan() const { return qp_set_.plan(); }
  [[nodiscard]] const QpSet& qp_set() const { return qp_set_; }
  [[nodiscard]] Traffic& traffic() const { return *traffic_; }
  [[nodiscard]] bool running() const { return running_; }
  [[nodiscard]] Interval age(Instant now) const { return now - began_; }

  /// Call it until it returns true, and then connect() and start().
  bool fault_in() { return qp_set_.fault_in(); }
  void connect(const ibv_ah_attr& path, const QpSetIds& remote);
  void start();
  /// For a target that was ready long before its first message.
  void restart_clock(Instant now);

  /// Keeps the totals fresh, and if `aloud` prints them each second.
  void observe(Instant now, bool prints_progress);

  /// So far.
  [[nodiscard]] RunResult result(Instant now) const;
  RunResult end(Instant now);

 private:
  const Device& device_;
  Role role_;
  QpSet qp_set_;
  std::unique_ptr<Traffic> traffic_;
  bool running_ = false;
  Instant began_;
  Instant next_update_;
  Instant last_printed_;
  uint64_t messages_printed_ = 0;
};

}  // namespace uroce::testpmd
