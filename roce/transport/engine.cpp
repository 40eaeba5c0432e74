#include "roce/transport/engine.h"

#include "roce/transport/answerer.h"
#include "roce/transport/completer.h"
#include "roce/transport/congestion.h"
#include "roce/transport/dispatch.h"
#include "roce/transport/failure.h"
#include "roce/transport/requester.h"
#include "roce/transport/responder.h"

namespace uroce::roce {
namespace {

/// How many packets each half of a QP may send while another QP waits for its turn.
constexpr uint32_t kPacketsPerTurn = 16;

bool ends_with_signalled_send(const Qp& qp) {
  return !qp.sends.empty() &&
         (qp.signals_all || qp.sends.at(qp.sends.tail() - 1).has(IBV_SEND_SIGNALED));
}

}  // namespace

Engine::Engine(const EngineParts& parts, const EngineOptions& options)
    : link_(parts.link),
      network_(parts.network),
      resources_(parts.resources),
      events_(parts.events),
      handover_(parts.handover),
      index_(parts.index),
      first_(parts.first == nullptr ? *this : *parts.first),
      options_(options),
      epoch_(network_.epoch()),
      status_(network_.status()) {
  // So that following the network never allocates.
  status_.addresses.reserve(wire::kMaxAddresses);
}

size_t Engine::poll(Time now) {
  const std::span<const wire::RxFrame> frames = link_.receive(std::max(now, now_));
  advance(now);
  const bool acks_waited = std::exchange(ack_order_, AckOrder::at_once) == AckOrder::after_reply;
  if (last_receiver_ != nullptr)
    std::exchange(last_receiver_, nullptr)->responder.converses = false;
  if (!frames.empty()) dispatch(*this, frames, Origin::link);
  const size_t handed_over = handover_.engines() > 1 ? take_handed_over() : 0;
  run_timers();
  if (last_receiver_ != nullptr && last_receiver_->responder.converses && !acks_waited) {
    ack_order_ = AckOrder::after_reply;
  }
  const size_t came = frames.size() + handed_over;
  return came + (came < wire::kBurstSize / 2 ? fill_bursts() : fill_burst());
}

// Taking an ACK from a link costs as much as sending several small frames, and taking a few ACKs
// costs hardly more.
size_t Engine::fill_bursts() {
  constexpr size_t kMostFrames = 4 * wire::kBurstSize;
  constexpr size_t kMostBytes = 96 * 1024;
  size_t frames = 0;
  for (size_t bytes = 0; frames < kMostFrames && bytes < kMostBytes;) {
    const size_t count = fill_burst();
    frames += count;
    if (count < wire::kBurstSize) break;
    bytes += count * last_frame_size_;
  }
  return frames;
}

size_t Engine::transmit(Time now) {
  advance(now);
  return fill_burst();
}

void Engine::catch_up(Time now) {
  advance(now);
  scheduler_.answer_doorbells([this](Qp& qp) { attend(qp); });
  // The verb may be the program's last.
  if (std::exchange(ack_order_, AckOrder::at_once) != AckOrder::at_once) fill_burst();
}

void Engine::attend(Qp& qp) {
  if (last_receiver_ == &qp) {
    qp.responder.converses = options_.acks_may_wait;
    last_receiver_ = nullptr;
    // A program that waits for its own completions probably has a peer that waits for this ACK.
    if (acks_wait() && ends_with_signalled_send(qp)) ack_order_ = AckOrder::with_reply;
  }
  if (std::exchange(qp.overran, false) && qp.state != IBV_QPS_ERR) {
    events_.qp_event(qp, IBV_EVENT_QP_FATAL);
    enter_error(*this, qp, Cause::cq_overrun);
  }
  if (qp.state >= IBV_QPS_SQE) return flush_queues(*this, qp);
  if (qp.state >= IBV_QPS_RTS) scheduler_.give_turn(qp);
}

void Engine::retire(Qp& qp) {
  scheduler_.answer_doorbells([&](Qp& rung) {
    if (&rung != &qp) attend(rung);
  });
  if (last_receiver_ == &qp) last_receiver_ = nullptr;
  Scheduler::forget(qp);
  leave_peer(*this, qp);
}

Time Engine::next_deadline() const {
  bool busy = scheduler_.has_work() || scheduler_.doorbell_rang() || management_.has_work() ||
              network_.epoch() != epoch_;
  for (size_t from = 0; from < handover_.engines(); ++from) {
    busy = busy || (from != index_ && !handover_.ring(from, index_).empty());
  }
  return busy ? now_ : std::min(scheduler_.next_wake(), management_.deadline());
}

void Engine::advance(Time now) {
  now_ = std::max(now, now_);
  if (network_.epoch() != epoch_) follow_network();
}

void Engine::follow_network() {
  const std::lock_guard held(network_);
  epoch_ = network_.epoch();
  const wire::NetworkStatus& status = network_.status();
  if (index_ == 0 && status.link_up != status_.link_up) {
    events_.port_event(status.link_up ? IBV_EVENT_PORT_ACTIVE : IBV_EVENT_PORT_ERR);
  }
  if (index_ == 0 && status.addresses != status_.addresses)
    events_.port_event(IBV_EVENT_GID_CHANGE);
  status_ = status;
  scheduler_.unpark_all();
  management_.network_changed();
}

bool Engine::resolve_afresh(Qp& qp) {
  const std::lock_guard held(network_);
  if (qp.path.resolve(
          network_,
          {qp.number, qp.attributes.peer, options_.controls_congestion && qp.type != IBV_QPT_UD},
          now_))
    return true;
  scheduler_.park(qp);
  return false;
}

size_t Engine::take_handed_over() {
  size_t count = 0;
  std::array<wire::RxFrame, wire::kBurstSize> burst;
  for (size_t from = 0; from < handover_.engines(); ++from) {
    if (from == index_) continue;
    const std::span<const wire::RxFrame> frames = handover_.ring(from, index_).take(burst);
    if (!frames.empty()) dispatch(*this, frames, Origin::other_engine);
    count += frames.size();
  }
  return count;
}

void Engine::charge_pacer(Qp& qp, uint32_t frame_size) {
  qp.pacer.charge(frame_size, now_);
  if (!qp.trouble) return;
  qp.trouble->dcqcn.sent(frame_size, now_);
  qp.follow_dcqcn();
}

void Engine::run_timers() {
  while (Qp* qp = scheduler_.next_woken(now_)) {
    scheduler_.give_turn(*qp);
    if (qp->trouble) wake_for_gap(*this, *qp);
    Completer(*this, *qp).wake();
  }
  if (management_.deadline() <= now_) management_.run_agent();
}

size_t Engine::fill_burst() {
  scheduler_.answer_doorbells([this](Qp& qp) { attend(qp); });
  if (!(acks_wait() ? scheduler_.has_turns() : scheduler_.has_work()) && !management_.has_work())
    return 0;

  outbox_.open(link_.reserve());
  // A flood of connection requests may take half of a burst, and no more.
  if (management_.has_work()) management_.transmit(outbox_.room() / 2);
  for (Qp* qp = nullptr;
       !acks_wait() && outbox_.room() > 0 && (qp = scheduler_.next_answer()) != nullptr;) {
    if (qp->trouble && qp->trouble->cnp_due) send_cnp(*this, *qp);
    Answerer(*this, *qp).serve(0);
  }
  for (Qp* qp = nullptr; outbox_.room() > 0 && (qp = scheduler_.next_turn()) != nullptr;) {
    serve(*qp);
  }
  if (outbox_.filled() == 0) return 0;
  last_frame_size_ = outbox_.last_size();
  link_.transmit(outbox_.filled(), now_);
  return outbox_.filled();
}

void Engine::serve(Qp& qp) {
  const uint32_t quota = scheduler_.has_turns() ? kPacketsPerTurn : wire::kBurstSize;
  // A full port gives one buffer at a time, which a long READ's replies would always take.
  if (outbox_.room() == 1 && qp.responder.replies_due() && qp.counters.sent.packets % 2 == 0)
      [[unlikely]] {
    Requester(*this, qp).serve(1);
  }
  if (qp.responder.replies_due() || (qp.responder.answer_due && !acks_wait())) {
    // Leave the QP's own requests a share of a nearly full burst.
    const uint32_t room = qp.sends.empty() ? outbox_.room() : (outbox_.room() + 1) / 2;
    Answerer(*this, qp).serve(std::min(quota, room));
  } else if (qp.responder.answer_due) {
    scheduler_.answer_soon(qp);
  }
  Requester(*this, qp).serve(std::min(quota, outbox_.room()));
}

}  // namespace uroce::roce
