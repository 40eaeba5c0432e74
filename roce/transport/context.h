// What the handlers of packets and timers may use of their engine: the time, the transmit batch,
// the scheduler and timers, the device's tables, and the counters.
#pragma once

#include <functional>

#include "roce/recovery/engine_state.h"
#include "roce/resource/resources.h"
#include "roce/transport/completion_publisher.h"
#include "roce/transport/neighbour_queue.h"
#include "roce/transport/scheduler.h"
#include "roce/transport/timer_wheel.h"
#include "roce/transport/tx_batch.h"
#include "roce/wire/syndrome.h"

namespace uroce::roce {

struct EngineOptions {
  /// How many packets a QP may have unacknowledged; 0 leaves that to recovery.
  uint32_t window = 0;
  /// How many bytes the engine may take to hold packets behind lost ones. The default is ten times
  /// what 100 Gb/s carries in 2 ms, which such a path needs when it loses one packet in twenty.
  size_t window_memory = size_t{256} << 20;
  /// Whether to do better than textbook go-back-N.
  bool repairs = true;
  bool controls_congestion = true;
  /// Another poll is sure to come soon, so an ACK that the peer did not ask for may be delayed.
  /// It needs `repairs`, without which there is no such ACK.
  bool delays_acks = false;
};

class Context {
 public:
  Context(wire::Link& link, wire::Network& network, Resources& resources, EventSink& events,
          size_t index, const EngineOptions& options, std::function<Time()> clock);

  /// When the poll step began.
  [[nodiscard]] Time now() const { return now_; }
  [[nodiscard]] Time read_clock() const { return clock_(); }
  [[nodiscard]] size_t index() const { return index_; }
  [[nodiscard]] const EngineOptions& options() const { return options_; }
  [[nodiscard]] const wire::NetworkStatus& status() const { return status_; }
  [[nodiscard]] Duration forwarding_delay() const { return link_.forwarding_delay(); }
  [[nodiscard]] bool is_ours(const IpAddress& address) const {
    return index_of(status_, address).has_value();
  }

  Resources& resources() { return resources_; }
  KeyTable& keys() { return resources_.keys; }
  EventSink& events() { return events_; }
  Scheduler& scheduler() { return scheduler_; }
  TimerWheel& timers() { return timers_; }
  TxBatch& batch() { return batch_; }
  CompletionPublisher& completions() { return completions_; }
  NeighbourQueue& neighbour_queue() { return neighbour_queue_; }
  recovery::EngineState& recovery() { return recovery_; }

  /// Builds the path's headers. False while its next hop is being looked for.
  bool resolve(Path& path, const Flow& flow);
  /// The same for the QP's own path, if the network has changed since it was last resolved.
  bool resolve(Qp& qp) { return is_resolved(qp) || resolve(qp.path, flow_of(qp)); }
  [[nodiscard]] Flow flow_of(const Qp& qp) const {
    return {qp.number, qp.attributes.peer, options_.controls_congestion && qp.type != IBV_QPT_UD};
  }

  bool link_has_room(const Qp& qp) {
    return usually(!link_.has_full_queue()) ||
           link_.has_room_for({qp.path.vector().destination, qp.attributes.peer});
  }
  [[nodiscard]] bool is_resolved(const Qp& qp) const { return qp.path.is_current(epoch_); }

  /// Whether the QP's rate limit and the link's queue to its peer allow a frame now. If not, the
  /// QP is woken to ask again.
  bool may_transmit(Qp& qp) {
    const Time allowed_at = qp.is_paced ? qp.rare->pacer.next() : now_;
    if (allowed_at <= now_ && link_has_room(qp)) return true;
    timers_.wake_by(qp, std::max(allowed_at, now_ + Duration(1)));
    return false;
  }

  /// The responder sends an ACK or NAK in this poll step. A later one takes its place.
  void schedule_ack(Qp& qp, uint8_t syndrome) {
    if (syndrome == wire::kAck) count(qp, Counter::acks_queued);
    qp.responder.ack_pending = true;
    qp.responder.syndrome = syndrome;
    scheduler_.schedule_ack(qp);
  }

  /// Shows the program the completions, unless an ACK has yet to leave the process. Then the engine
  /// sends only ACKs until it has, since data would keep the port full.
  void publish_completions() {
    if (!completions_.has_unpublished()) return;
    if (has_unsent_acks()) [[unlikely]] {
      sends_only_acks_ = true;
    } else {
      completions_.publish();
    }
  }

  [[nodiscard]] const PortCounters& counters() const { return counters_; }
  void count(Counter counter) { ++counters_.events[static_cast<size_t>(counter)]; }
  void count(Qp& qp, Counter counter, uint32_t amount = 1) {
    counters_.events[static_cast<size_t>(counter)] += amount;
    qp.count(counter, amount);
  }
  void count_received(uint8_t opcode, uint32_t frame_size) {
    counters_.received_by_opcode[opcode].add(frame_size);
  }
  void count_wait(Qp& qp, Wait reason) {
    if (std::exchange(qp.requester.waiting_for, reason) == reason) return;
    ++counters_.waits[static_cast<size_t>(reason)];
  }
  void count_write_placed() {
    writes_placed_.store(writes_placed() + 1, std::memory_order_relaxed);
  }
  /// How many WRITEs have ended here. It wraps, and any thread may read it.
  [[nodiscard]] uint32_t writes_placed() const {
    return writes_placed_.load(std::memory_order_relaxed);
  }

 protected:
  [[nodiscard]] bool has_unsent_acks() const { return scheduler_.has_acks() || link_.holds_acks(); }

  /// The first member, so that the packet builder reaches it and the context through one pointer.
  TxBatch batch_;
  wire::Link& link_;
  wire::Network& network_;
  Resources& resources_;
  EventSink& events_;
  size_t index_;
  EngineOptions options_;
  Time now_{};
  /// The network's epoch when `status_` was copied.
  uint32_t epoch_;
  std::atomic<uint32_t> writes_placed_ = 0;
  bool sends_only_acks_ = false;
  Scheduler scheduler_;
  NeighbourQueue neighbour_queue_;
  wire::NetworkStatus status_;
  recovery::EngineState recovery_;
  CompletionPublisher completions_;
  PortCounters counters_;
  TimerWheel timers_;
  std::function<Time()> clock_;
};

}  // namespace uroce::roce
