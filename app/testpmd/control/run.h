#pragma once

#include "app/testpmd/control/message.h"
#include "app/testpmd/options/settings.h"
#include "app/testpmd/report/outcome.h"
#include "app/testpmd/traffic/traffic.h"

namespace uroce::testpmd {

/// One end's part in one plan: its QPs, its clock, and its source of traffic, its sink, or both.
class Run {
 public:
  Run(const Device& device, const Plan& plan, Role role, const FixedIds& fixed)
      : device_(device), role_(role), qp_set_(device, plan, role, fixed) {}

  [[nodiscard]] const Plan& plan() const { return qp_set_.plan(); }
  [[nodiscard]] const QpSet& qp_set() const { return qp_set_; }
  [[nodiscard]] bool running() const { return running_; }
  [[nodiscard]] Interval age(Instant now) const { return now - began_; }
  /// Those that this end has sent or received so far.
  [[nodiscard]] uint64_t messages() const;

  /// Call it until it returns true, and then connect() and start().
  bool fault_in() { return qp_set_.fault_in(); }
  void connect(const ibv_ah_attr& path, const QpSetIds& remote);
  /// The port is impaired from now until either end has sent all its traffic.
  void start();
  /// For a target that was ready long before its first message.
  void restart_clock(Instant now) { began_ = last_printed_ = now; }

  /// Polls the device, and returns whether anything happened.
  bool step() {
    const bool sent = source_ && source_->step();
    return (sink_ && sink_->step()) || sent;
  }
  /// Keeps the totals fresh, and prints the statistics or, if asked, the progress when it is due.
  void observe(Instant now, const Settings& settings, bool prints_progress);
  /// Starts no more messages.
  void stop();

  /// Whether the source has completed its last message, and finish_sending() is due.
  [[nodiscard]] bool source_is_done() const { return source_ && !sent_ && source_->finished(); }
  Tally finish_sending(Instant now);
  /// Checks what arrived against what the peer sent, and returns the former. Throws Error.
  Tally finish_receiving(const Tally& peer_sent);
  /// Takes what the peer's finish_receiving() returned. Throws Error.
  void confirm(const Tally& delivered);
  /// Whether each direction has been finished and, if this end sent it, confirmed.
  [[nodiscard]] bool complete() const { return (!source_ || delivered_) && (!sink_ || peer_sent_); }

  /// So far.
  [[nodiscard]] RunResult result(Instant now) const;
  RunResult end(Instant now);

 private:
  void impair(const Faults& faults) const;

  const Device& device_;
  Role role_;
  QpSet qp_set_;
  std::unique_ptr<Traffic> source_;
  std::unique_ptr<Traffic> sink_;
  std::optional<Tally> sent_;
  std::optional<Tally> delivered_;
  std::optional<Tally> peer_sent_;
  bool running_ = false;
  Instant began_;
  Instant next_update_;
  /// The time, the messages and the counters at the last line of progress.
  Instant last_printed_;
  uint64_t messages_printed_ = 0;
  Record counters_printed_;
};

}  // namespace uroce::testpmd
