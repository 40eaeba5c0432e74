// One end of a link, from connecting to closing. It never waits, so one loop can drive two.
#pragma once

#include "app/testpmd/control/monitor.h"
#include "app/testpmd/options/settings.h"
#include "app/testpmd/traffic/run.h"

namespace uroce::testpmd {

class Endpoint {
 public:
  Endpoint(const Endpoint&) = delete;
  Endpoint& operator=(const Endpoint&) = delete;
  virtual ~Endpoint() = default;

  /// Steps the ends in turn until all are done. Failures are kept in their outcomes.
  static void drive(std::initializer_list<Endpoint*> ends) noexcept;

  [[nodiscard]] Outcome take_outcome();

  /// It then prints no progress, and heeds the monitor in place of Ctrl-C.
  void report_to(Monitor& monitor) { monitor_ = &monitor; }

 protected:
  Endpoint(const Device& device, const Settings& settings, Role role);

  /// All that is not traffic. It is called each millisecond of a run, and at each step otherwise.
  virtual void advance(Instant now) = 0;

  /// Ctrl-C. If the end has not begun to close a second later, it is closed.
  virtual void on_interrupt(Instant now) = 0;

  /// Called once as the end begins to close, with the outcome settled.
  virtual void notify_peer() {}
  /// Called while it closes. Returns whether the peer has heard.
  virtual bool peer_was_notified(Instant /*now*/) { return true; }
  /// A likely cause of, and mend for, a peer that gave no answer although the link is up.
  [[nodiscard]] virtual std::string explain_timeout() const = 0;

  void connect_run(const ibv_ah_attr& path, const QpSetIds& remote);
  /// Ends a run that is under way, and keeps its result.
  RunResult& end_run(Instant now);

  /// The device moves only while polled, and the peer may still need an answer. So the end goes on
  /// until no frame has moved for `quiet`, or at most for `limit`.
  void close(Instant now, Interval quiet, Interval limit);

  [[nodiscard]] bool running() const { return run_ && run_->running(); }

  [[nodiscard]] bool monitored() const { return monitor_ != nullptr; }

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
  void linger(Instant now);
  void fail(const std::exception& error) noexcept;

  Traffic* traffic_ = nullptr;
  Monitor* monitor_ = nullptr;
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

}  // namespace uroce::testpmd
