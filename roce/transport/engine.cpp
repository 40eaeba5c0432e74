#include "roce/transport/engine.h"

#include "roce/recovery/recovery.h"
#include "roce/transport/completer.h"
#include "roce/transport/datagram.h"
#include "roce/transport/failure.h"
#include "roce/transport/requester.h"
#include "roce/transport/response_sender.h"

namespace uroce::roce {
namespace {

/// How many packets each half of a QP may send while another QP waits for its turn.
constexpr uint32_t kPacketsPerTurn = 16;

/// A step sends several bursts only as long as their frames are small.
constexpr size_t kMostBytesPerStep = 96 * 1024;

}  // namespace

Engine::Engine(const EngineParts& parts, const EngineOptions& options)
    : Context(parts.link, parts.network, parts.resources, parts.events, parts.index, options,
              parts.clock),
      handover_(parts.handover),
      is_disabled_(parts.network.is_disabled()),
      rx_(*this, parts.handover, parts.first == nullptr ? management_ : parts.first->management_) {
  link_.allow_holding();
}

[[gnu::flatten]] size_t Engine::poll(Time now) {
  now_ = std::max(now, now_);
  const std::span<const wire::RxFrame> frames = link_.receive(now_);
  if (seldom(network_.epoch() != epoch_)) follow_network();
  // A socket's system call takes microseconds, and a thread often loses its core there. The peer
  // must hear of that wait, and what we send next must not seem to have left before it.
  if (!frames.empty() && seldom(status_.receive_buffer != 0)) now_ = std::max(read_clock(), now_);
  recovery_.on_poll(now_);
  size_t moved = frames.size();
  if (moved != 0 && usually(!is_disabled_)) rx_.process(frames, Origin::link);
  if (seldom(moved == wire::kBurstSize)) moved += receive_more();
  if (seldom(rx_.has_other_engines())) moved += receive_handed_over();
  if (seldom(timers_.next_expiry() <= now_) || seldom(scheduler_.next_ack_scan() <= now_) ||
      seldom(management_.is_due(now_))) {
    run_timers();
  }
  if (has_packets_to_send() || seldom(scheduler_.has_doorbells())) {
    moved += transmit(now_, moved < wire::kBurstSize / 2 ? kMostBurstsPerStep : 1);
  } else {
    publish_completions();
  }
  return recovery_.frames_moved = moved;
}

[[gnu::noinline, gnu::flatten]] size_t Engine::transmit(Time now, size_t most_bursts) {
  advance(now);
  if (seldom(scheduler_.has_doorbells())) take_doorbells();
  const size_t sent = has_packets_to_send() ? send_bursts(most_bursts) : 0;
  publish_completions();
  return sent;
}

void Engine::catch_up(Time now) {
  advance(now);
  take_doorbells();
  scheduler_.schedule_delayed_acks(now_, now_);
  send_acks_and_publish();
}

void Engine::fail(Qp& qp, Cause cause) {
  if (qp.state != IBV_QPS_ERR) enter_error(*this, qp, cause);
  // After a fork(), the parent sends the ACK.
  if (cause == Cause::inherited) scheduler_.remove(qp);
  publish_completions();
}

void Engine::adopt(Qp& qp) {
  qp.engine_index = static_cast<uint8_t>(index_);
  rx_.forget_lookup();
  // A textbook responder acknowledges only on request.
  if (!options_.repairs) qp.implied_send_flags |= kAsksForAck;
}

void Engine::retire(Qp& qp) {
  scheduler_.take_doorbells([&](Qp& rung) {
    if (&rung != &qp) notify_posted(rung);
  });
  scheduler_.remove(qp);
  timers_.cancel(qp);
  rx_.forget_lookup();
  recovery::detach(*this, qp);
}

Time Engine::next_deadline() const {
  bool is_busy = has_packets_to_send() || scheduler_.has_doorbells() || network_.epoch() != epoch_;
  for (size_t from = 0; from < handover_.engines(); ++from) {
    is_busy = is_busy || (from != index_ && !handover_.ring(from, index_).empty());
  }
  is_busy = is_busy || recovery_.is_at_work() || now_ < recovery_.busy_until;
  if (is_busy || completions_.has_unpublished()) return now_;
  return std::min({timers_.next_expiry(), scheduler_.next_ack_scan(), management_.deadline()});
}

inline void Engine::advance(Time now) {
  now_ = std::max(now, now_);
  if (seldom(network_.epoch() != epoch_)) follow_network();
}

[[gnu::noinline]] void Engine::follow_network() {
  const std::lock_guard held(network_);
  epoch_ = network_.epoch();
  const wire::NetworkStatus& status = network_.status();
  is_disabled_ = network_.is_disabled();
  const bool is_up = status.link_up && !is_disabled_;
  if (index_ == 0 && is_up != status_.link_up) {
    events_.port_event(is_up ? IBV_EVENT_PORT_ACTIVE : IBV_EVENT_PORT_ERR);
  }
  if (index_ == 0 && status.addresses != status_.addresses) {
    events_.port_event(IBV_EVENT_GID_CHANGE);
  }
  status_ = status;
  status_.link_up = is_up;
  scheduler_.unpark_all();
  management_.network_changed();
  neighbour_queue_.network_changed();
}

void Engine::flush_if_failed(Qp& qp) {
  if (std::exchange(qp.overran, false) && qp.state != IBV_QPS_ERR) {
    events_.qp_event(qp, IBV_EVENT_QP_FATAL);
    enter_error(*this, qp, Cause::cq_overrun);
  }
  if (qp.state >= IBV_QPS_SQE) flush_queues(*this, qp);
  publish_completions();
}

[[gnu::noinline]] void Engine::take_doorbells() {
  scheduler_.take_doorbells([this](Qp& qp) { notify_posted(qp); });
}

[[gnu::noinline]] size_t Engine::receive_more() {
  size_t count = 0;
  for (size_t bursts = 1; bursts < kMostBurstsPerStep && link_.has_more(); ++bursts) {
    const std::span<const wire::RxFrame> frames = link_.receive(now_);
    if (!frames.empty() && !is_disabled_) rx_.process(frames, Origin::link);
    count += frames.size();
  }
  return count;
}

[[gnu::noinline]] size_t Engine::receive_handed_over() {
  size_t count = 0;
  std::array<wire::RxFrame, wire::kBurstSize> burst;
  for (size_t from = 0; from < handover_.engines(); ++from) {
    if (from == index_) continue;
    const std::span<const wire::RxFrame> frames = handover_.ring(from, index_).take(burst);
    if (!frames.empty()) rx_.process(frames, Origin::other_engine);
    count += frames.size();
  }
  return count;
}

[[gnu::noinline]] void Engine::run_timers() {
  while (Qp* qp = timers_.pop_expired(now_)) {
    qp->requester.close_run();
    if (qp->requester.waiting_for == Wait::neighbour) qp->turn_hook.unlink();
    if (!qp->sends.empty() || qp->responder.ack_pending || qp->responder.has_responses_to_send())
      scheduler_.give_turn(*qp);
    recovery::on_timer(*this, *qp);
    Completer(*this, *qp).on_timer();
  }
  if (scheduler_.next_ack_scan() <= now_) scheduler_.schedule_delayed_acks(now_ - kAckDelay, now_);
  if (management_.is_due(now_)) management_.run_agent();
}

inline size_t Engine::send_bursts(size_t most_bursts) {
  if (sends_only_acks_) [[unlikely]] {
    const size_t acks = send_acks_and_publish();
    return sends_only_acks_ ? acks : acks + transmit(now_, most_bursts);
  }
  const size_t count = send_burst();
  if (usually(count < wire::kBurstSize / 2) && usually(!scheduler_.has_acks())) return count;
  return send_more(count, most_bursts);
}

[[gnu::noinline, gnu::flatten]] size_t Engine::send_more(size_t count, size_t most_bursts) {
  size_t frames = count;
  for (size_t bytes = 0; count != 0; frames += count = send_burst()) {
    // The completions must not be published before their ACKs, however many bursts those take.
    if (!scheduler_.has_acks()) {
      if (count < wire::kBurstSize / 2 || --most_bursts == 0) break;
      bytes += count * batch_.last_frame_size();
    }
    if (bytes >= kMostBytesPerStep || !has_packets_to_send()) break;
  }
  if (frames >= wire::kBurstSize) link_.flush(now_);
  return frames;
}

[[gnu::noinline]] size_t Engine::send_acks_and_publish() {
  size_t frames = 0;
  for (size_t count = 1; count != 0 && scheduler_.has_acks(); frames += count) {
    open_burst_with_acks();
    count = close_burst();
    link_.flush(now_);
  }
  sends_only_acks_ = false;
  publish_completions();
  return frames;
}

inline void Engine::open_burst_with_acks() {
  batch_.open(link_.reserve());
  for (Qp* qp = nullptr; !batch_.is_full() && (qp = scheduler_.next_ack()) != nullptr;) {
    send_ack(*this, *qp);
  }
}

inline size_t Engine::send_burst() {
  open_burst_with_acks();
  // A flood of connection requests may take half of a burst, and no more.
  if (seldom(management_.has_work())) management_.transmit(link_, batch_.room() / 2);
  // Datagrams that waited for their neighbour go before later ones to it.
  if (seldom(neighbour_queue_.has_work())) send_resolved_datagrams(*this);
  for (Qp* qp = nullptr; !batch_.is_full() && (qp = scheduler_.next_turn()) != nullptr;) {
    serve_turn(*qp);
  }
  return close_burst();
}

inline size_t Engine::close_burst() {
  const uint32_t count = batch_.size();
  if (count == 0) return 0;
  batch_.close();
  if (usually(!is_disabled_)) link_.transmit(count, now_);
  return count;
}

inline void Engine::serve_turn(Qp& qp) {
  uint32_t quota = wire::kBurstSize;
  if (scheduler_.has_turns()) {
    quota = kPacketsPerTurn;
    if (seldom(resources_.qps.outgrows_cache())) scheduler_.prefetch_next_turns();
  }
  if (seldom(qp.responder.has_responses_to_send()) || seldom(qp.responder.ack_pending)) {
    // The QP's own requests get half of the room. A full port gives one buffer at a time, and then
    // they get every second one.
    uint32_t room = batch_.room();
    if (qp.requester.next != qp.sends.tail()) room = (room + qp.sent.packets % 2) / 2;
    if (room == 0) send_requests(*this, qp, 1);
    send_responses(*this, qp, std::min({quota, std::max(room, 1U), batch_.room()}));
  }
  send_requests(*this, qp, std::min(quota, batch_.room()));
}

}  // namespace uroce::roce
