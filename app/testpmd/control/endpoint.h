// One end of a link, from connecting to closing. It never waits, so one loop can drive two.
#pragma once

#include <atomic>
#include <mutex>

#include "app/testpmd/control/run.h"

namespace uroce::testpmd {

class Endpoint {
 public:
  /// Between two samples.
  static constexpr Interval kSamplePeriod = std::chrono::milliseconds(100);

  struct Sample {
    /// So far. Nothing before the first run.
    std::optional<RunResult> run;
    /// Since the sample before.
    Rate rate;
  };

  Endpoint(const Endpoint&) = delete;
  Endpoint& operator=(const Endpoint&) = delete;
  virtual ~Endpoint() = default;

  /// Steps the ends in turn until all are done. Failures are kept in their outcomes.
  static void drive(const std::vector<Endpoint*>& ends) noexcept;

  /// All that has happened since the last call.
  [[nodiscard]] Outcome take_outcome();

  /// Any thread may call these two. The prompt uses them in place of Ctrl-C and the progress lines.
  void ask_to_stop() { stop_asked_ = true; }
  [[nodiscard]] Sample sample() const;

  /// Called in the end's thread for each run, before its first packet.
  std::function<void(const ibv_gid& peer, const QpSet& qp_set)> on_run_connected;
  /// With --keep-serving, called in the end's thread after each initiator.
  std::function<void(const Outcome&)> on_served;

 protected:
  Endpoint(const Device& device, const Settings& settings, Role role);

  /// All that is not traffic. It is called each millisecond of a run, and at each step otherwise.
  virtual void advance(Instant now) = 0;

  /// Called at Ctrl-C. If the end has not begun to close a second later, it is closed.
  virtual void on_interrupt(Instant now) = 0;

  /// Called once as the end begins to close, with the outcome settled.
  virtual void notify_peer() {}
  /// Called while it closes. Returns whether the peer has heard.
  virtual bool peer_was_notified(Instant /*now*/) { return true; }
  /// Called once it has closed. Returns true if it has reported to on_served and waits for another
  /// peer.
  virtual bool listen_again() { return false; }
  /// The likely cause and the remedy, for a peer that gave no answer although the link is up.
  [[nodiscard]] virtual std::string explain_timeout() const = 0;

  /// Checks the plan against the port, and creates its QPs.
  void create_run(Plan plan, const FixedIds& ids);
  void connect_run(const ibv_ah_attr& path, const QpSetIds& remote);
  /// Reports on the run, and stops its traffic at an interrupt or when its time is up.
  void observe_run(Instant now, bool prints_progress);
  /// Ends a run that is under way, and keeps its result.
  RunResult& end_run(Instant now);

  /// The device moves only while polled, and the peer may still need an answer. So the end goes on
  /// until no frame has moved for `quiet`, or at most for `limit`.
  void close(Instant now, Interval quiet, Interval limit);

  [[nodiscard]] bool running() const { return run_ && run_->running(); }

  const Device& device_;
  const Settings& settings_;
  const Role role_;
  std::optional<Run> run_;
  Outcome outcome_;

 private:
  /// In the order of how badly the end needs the CPU.
  enum class Pace : uint8_t { kIdle, kStalled, kBusy };

  struct Closing {
    Interval quiet;
    Instant quiet_since;
    Instant limit;
  };

  Pace step();
  Pace tick(Instant now);
  void handle_interrupt(Instant now);
  void publish_sample(Instant now);
  void linger(Instant now);
  void finish();
  void fail(const std::exception& error) noexcept;

  std::atomic<bool> stop_asked_ = false;
  mutable std::mutex sample_mutex_;
  Sample sample_;
  Record counters_reported_;
  uint32_t steps_ = 0;
  bool moved_ = false;
  bool done_ = false;
  bool timed_out_ = false;
  bool link_was_up_ = true;
  Instant next_tick_;
  Instant next_sample_;
  std::optional<Instant> interrupted_at_;
  std::optional<Closing> closing_;
};

/// It sends nothing but the traffic itself, so its peer may be anything that speaks RoCEv2.
std::unique_ptr<Endpoint> make_manual_endpoint(const Device& device, const Settings& settings);

}  // namespace uroce::testpmd
