// An engine is its QPs, their timers and the link that it polls. It has one owner at a time.
#pragma once

#include "roce/transport/context.h"
#include "roce/transport/handover.h"
#include "roce/transport/management_port.h"
#include "roce/transport/rx_pipeline.h"

namespace uroce::roce {

class Engine;

struct EngineParts {
  wire::Link& link;
  wire::Network& network;
  Resources& resources;
  EventSink& events;
  Handover& handover;
  size_t index;
  /// The engine that serves QP1 and reports the port's events; null for that engine itself.
  Engine* first;
  /// For reading the time again within a poll step.
  std::function<Time()> clock;
};

class Engine : public Context {
 public:
  /// Receiving a few ACKs costs hardly more than receiving one, so a step that received little
  /// sends several bursts.
  static constexpr size_t kMostBurstsPerStep = 4;

  Engine(const EngineParts& parts, const EngineOptions& options);

  /// One poll step: receives a burst, runs the timers that are due, sends, and publishes the
  /// completions. Returns how many frames came and went.
  size_t poll(Time now);

  /// Only the sending half of poll().
  size_t transmit(Time now, size_t most_bursts = 1);

  /// Catches up with the time, the network and the doorbells, as a control verb must first. It also
  /// sends the delayed ACKs, because the verb may be the program's last.
  void catch_up(Time now);

  /// Requests were posted to the QP.
  void notify_posted(Qp& qp) {
    if (qp.is_sending() && !qp.overran) [[likely]] {
      return scheduler_.give_turn(qp);
    }
    flush_if_failed(qp);
  }

  /// Moves the QP to ERR.
  void fail(Qp& qp, Cause cause);

  /// The QP joins this engine, or leaves it for another engine or to be destroyed.
  void adopt(Qp& qp);
  void retire(Qp& qp);

  /// When there is next something to do, if no frame arrives.
  [[nodiscard]] Time next_deadline() const;

  /// The owner now sleeps until a frame comes. Any other time between two polls may have kept a
  /// frame waiting, and is reported to the peer.
  void note_sleep() { recovery_.sleep_began_at = recovery_.polled_at; }

  /// Only while the engine has no QP.
  void set_options(const EngineOptions& options) { options_ = options; }
  ManagementPort& management() { return management_; }

 private:
  void advance(Time now);
  void follow_network();
  void flush_if_failed(Qp& qp);
  void take_doorbells();
  size_t receive_more();
  size_t receive_handed_over();
  void run_timers();
  [[nodiscard]] bool has_packets_to_send() const {
    return scheduler_.has_turns() || scheduler_.has_acks() || management_.has_work() ||
           neighbour_queue_.has_work();
  }
  size_t send_bursts(size_t most_bursts);
  /// Sends the bursts that follow a first one of `count` frames. Returns the frames of them all.
  size_t send_more(size_t count, size_t most_bursts);
  size_t send_acks_and_publish();
  size_t send_burst();
  void open_burst_with_acks();
  size_t close_burst();
  void serve_turn(Qp& qp);

  Handover& handover_;
  /// Whether the port was disabled by command at `epoch_`.
  bool is_disabled_;
  ManagementPort management_{*this};
  RxPipeline rx_;
};

}  // namespace uroce::roce
