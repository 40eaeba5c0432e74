// An engine is its QPs, their timers and the link that it polls. It has one owner at a time.
#pragma once

#include "roce/resource/resources.h"
#include "roce/transport/handover.h"
#include "roce/transport/management_port.h"
#include "roce/transport/outbox.h"
#include "roce/transport/peers.h"

namespace uroce::roce {

/// How an engine tells the program of something. None of these may throw, and several engines may
/// call at once.
class EventSink {
 public:
  virtual ~EventSink() = default;
  virtual void qp_event(Qp& qp, ibv_event_type type) = 0;
  virtual void port_event(ibv_event_type type) = 0;
  virtual void srq_limit_reached(SharedReceiveQueue& srq) = 0;
  virtual void cq_overran(CompletionQueue& cq) = 0;
  /// An armed CQ has the entry that it was waiting for.
  virtual void cq_fired(CompletionQueue& cq) = 0;
};

struct EngineOptions {
  /// How many packets a QP may have unacknowledged.
  uint32_t window = 256;
  /// Whether to do better than textbook go-back-N.
  bool repairs = true;
  bool controls_congestion = true;
  /// Another poll is sure to come soon, so an ACK may wait for the program's reply to go first.
  bool acks_may_wait = false;
};

struct EngineParts {
  wire::Link& link;
  wire::Network& network;
  Resources& resources;
  EventSink& events;
  Handover& handover;
  size_t index;
  /// The engine that serves QP1 and reports the port's events; null for that engine itself.
  Engine* first;
};

class Engine {
 public:
  Engine(const EngineParts& parts, const EngineOptions& options);

  /// Takes a burst, runs due timers, serves the QPs that have work in turn, and sends a burst, or a
  /// few of small frames. Returns how many frames came and went.
  size_t poll(Time now);

  /// Only the sending half of poll().
  size_t transmit(Time now);

  /// Catches up with the time, the network and the doorbells, as a control verb must first.
  void catch_up(Time now);

  /// Requests were posted to the QP.
  void attend(Qp& qp);

  /// The QP is about to be destroyed.
  void retire(Qp& qp);

  /// When there is next something to do, if no frame arrives.
  [[nodiscard]] Time next_deadline() const;

  /// How many WRITEs have ended here. It wraps, and any thread may read it.
  [[nodiscard]] uint32_t writes_placed() const {
    return writes_placed_.load(std::memory_order_relaxed);
  }

  // The rest is for the parts of the transport, and for control verbs.

  [[nodiscard]] Time now() const { return now_; }
  [[nodiscard]] const EngineOptions& options() const { return options_; }
  /// Only while it has no QP.
  void set_options(const EngineOptions& options) { options_ = options; }
  [[nodiscard]] const wire::NetworkStatus& status() const { return status_; }
  [[nodiscard]] const PortCounters& counters() const { return counters_; }
  [[nodiscard]] size_t index() const { return index_; }
  Engine& first() { return first_; }
  Handover& handover() { return handover_; }
  wire::Network& network() { return network_; }
  Resources& resources() { return resources_; }
  EventSink& events() { return events_; }
  Scheduler& scheduler() { return scheduler_; }
  Peers& peers() { return peers_; }
  Outbox& outbox() { return outbox_; }
  ManagementPort& management() { return management_; }

  [[nodiscard]] bool is_ours(const IpAddress& address) const {
    return index_of(status_, address).has_value();
  }

  /// Null if there is no memory for it, and the QP must do without.
  Trouble* trouble_of(Qp& qp) {
    if (!qp.trouble) qp.trouble.reset(new (std::nothrow) Trouble(hold_pool_));
    return qp.trouble.get();
  }

  /// Whether the QP's headers are ready. If not, it is parked until the network changes.
  bool resolve(Qp& qp) { return qp.path.is_current(epoch_) || resolve_afresh(qp); }

  /// Whether the QP's rate and its peer's queue allow a frame now. If not, it is woken to ask
  /// again.
  bool pace(Qp& qp) {
    if (qp.pacer.next() <= now_ &&
        !link_.holds_up(qp.path.vector().destination, qp.attributes.peer)) {
      return true;
    }
    scheduler_.wake_by(qp, std::max(qp.pacer.next(), now_ + Duration(1)));
    return false;
  }

  /// Whether pace() and resolve() would both say yes at once.
  bool is_free_to_send(const Qp& qp) {
    return qp.path.is_current(epoch_) && qp.pacer.next() <= now_ &&
           !link_.holds_up(qp.path.vector().destination, qp.attributes.peer);
  }

  /// The BTH of a packet to the QP's peer.
  [[nodiscard]] wire::Bth bth(const Qp& qp, uint8_t opcode, Psn psn) const {
    const QpAttributes& attributes = qp.attributes;
    const uint8_t flags = attributes.migration == IBV_MIG_MIGRATED ? wire::Bth::kMigrated : 0;
    return {opcode, flags, resources_.pkeys[attributes.pkey_index], value_of(attributes.peer),
            psn.value()};
  }

  void post(const Path& path, const Draft& draft) {
    outbox_.post(draft);
    if (!draft.doomed) return counters_.sent_by_opcode[draft.opcode].add(draft.frame_size);
    count(path.frame_limit() == 0 ? Counter::tx_unreachable : Counter::tx_over_mtu);
  }
  void post(Qp& qp, const Draft& draft) {
    post(qp.path, draft);
    if (!draft.doomed) qp.counters.sent.add(draft.frame_size);
    if (qp.pacer.limits()) charge_pacer(qp, draft.frame_size);
  }

  /// The outbox's next frames, which a Train has filled.
  void post(Qp& qp, std::span<const uint8_t> opcodes) {
    TrafficByOpcode tally(counters_.sent_by_opcode);
    for (const wire::TxFrame* frame = outbox_.next_frames(); const uint8_t opcode : opcodes) {
      tally.add(opcode, frame++->size);
    }
    qp.counters.sent.add(tally.finish());
    outbox_.post(static_cast<uint32_t>(opcodes.size()));
  }

  void count(Counter counter) { ++counters_.events[static_cast<size_t>(counter)]; }
  void count(Qp& qp, Counter counter, uint32_t amount = 1) {
    const auto index = static_cast<size_t>(counter);
    counters_.events[index] += amount;
    if (index < qp.counters.events.size()) qp.counters.events[index] += amount;
  }
  auto& received_by_opcode() { return counters_.received_by_opcode; }
  void note_received(Qp& qp) { last_receiver_ = &qp; }
  void note_writes_placed(uint32_t count) {
    writes_placed_.store(writes_placed() + count, std::memory_order_relaxed);
  }
  void note_wait(Qp& qp, Wait reason) {
    if (std::exchange(qp.requester.waiting_for, reason) == reason) return;
    ++counters_.waits[static_cast<size_t>(reason)];
  }

 private:
  /// When the ACKs that are due go, beside the reply that the program is expected to post.
  enum class AckOrder : uint8_t { at_once, with_reply, after_reply };

  [[nodiscard]] bool acks_wait() const { return ack_order_ == AckOrder::after_reply; }
  void advance(Time now);
  void follow_network();
  bool resolve_afresh(Qp& qp);
  size_t take_handed_over();
  void charge_pacer(Qp& qp, uint32_t frame_size);
  void run_timers();
  size_t fill_burst();
  size_t fill_bursts();
  void serve(Qp& qp);

  wire::Link& link_;
  wire::Network& network_;
  Resources& resources_;
  EventSink& events_;
  Handover& handover_;
  size_t index_;
  Engine& first_;
  EngineOptions options_;
  Time now_{};
  uint32_t epoch_;
  std::atomic<uint32_t> writes_placed_ = 0;
  wire::NetworkStatus status_;
  /// The QP whose message the last poll completed, until the program posts to it.
  Qp* last_receiver_ = nullptr;
  AckOrder ack_order_ = AckOrder::at_once;
  uint32_t last_frame_size_ = 0;
  Scheduler scheduler_;
  Peers peers_;
  HoldPool hold_pool_;
  ManagementPort management_{*this};
  Outbox outbox_;
  PortCounters counters_;
};

}  // namespace uroce::roce
