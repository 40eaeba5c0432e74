// A uroce peer asks for a long READ in small parts, at the pace that its window allows. Each part
// is answered from its own RETH, as often as it comes. doc/sack.md has the rules.
#include "roce/recovery/recovery.h"
#include "roce/transport/responder.h"
#include "roce/transport/response_sender.h"

namespace uroce::roce {

/// If only the key is at fault, `part` is filled in all the same.
Cause Responder::accept_part(Response& part) const {
  part = {.operation = wire::Operation::read,
          .is_part = true,
          .first_psn = packet_.bth.psn(),
          .msn = state_.msn};
  if (state_.response_slots == 0) return Cause::too_many_reads;
  if (!qp_allows(IBV_ACCESS_REMOTE_READ)) return Cause::qp_rights;
  const wire::Reth reth = packet_.reth();
  if (packet_.size() != sizeof(wire::PartSpacing) || reth.length == 0 ||
      reth.length > wire::kMostPacketsInPart * qp_.attributes.path_mtu) {
    return Cause::request_length;
  }
  part.pd = qp_.pd;
  if (qp_.type == IBV_QPT_XRC_RECV) {
    const SharedReceiveQueue* srq = context_.resources().xrc_srqs.find(packet_.xrc().srq());
    if (srq == nullptr || srq->xrc_domain != qp_.pd) return Cause::xrc_srq;
    part.pd = srq->pd;
  }
  part.range = {MemoryKey{uint32_t{reth.key}}, reth.address, reth.length};
  part.end = part.packets = qp_.attributes.packets_for(reth.length);
  part.continues = (packet_.bth.ack_request_and_psn & wire::kReadContinues) != 0 &&
                   reth.length % qp_.attributes.path_mtu == 0;
  const auto held = hold(part.range.key);
  return context_.keys()
      .check_remote(part.range, part.pd, qp_.serial, IBV_ACCESS_REMOTE_READ)
      .denial;
}

// The MSN counts each READ once, however often its last packet is asked for.
bool Responder::ends_new_read(const Response& part) const {
  return !part.continues && !recovery::was_answered_ahead(qp_, part.first_psn + (part.packets - 1));
}

// A part that finds the queue full is as good as lost, and will be asked for again.
void Responder::queue_part(const Response& part) {
  const recovery::Departure departure = recovery::schedule_part(context_, qp_, packet_, part);
  if (!state_.queued_responses.push(context_.recovery().responses, {part, departure})) {
    return context_.count(Counter::rx_hold_overflow);
  }
  context_.scheduler().give_turn(qp_);
}

Cause Responder::execute_part() {
  Response part;
  if (const Cause cause = accept_part(part); cause != Cause::none) return cause;
  if (ends_new_read(part)) part.msn = ++state_.msn;
  state_.expected += part.packets;
  forget_cached_reads(part, state_.end_response);
  queue_part(part);
  return Cause::none;
}

// An invalid part is held like any other request, and gets its NAK when its PSN is expected.
[[gnu::noinline]] bool Responder::answer_part_ahead() {
  protect_pending_ack(context_, qp_);
  Response part;
  if ((packet_.bth.ack_request_and_psn & wire::kReadUnordered) == 0 ||
      accept_part(part) != Cause::none) {
    return false;
  }
  const bool ends_read = ends_new_read(part);
  if (!recovery::on_part_ahead(context_, qp_, {part.first_psn, part.packets}, part.was_sent)) {
    return false;
  }
  if (ends_read) part.msn = ++state_.msn;
  forget_cached_reads(part, state_.end_response);
  queue_part(part);
  return true;
}

// The response sender checks the key again, and sends the NAK if it has been revoked.
[[gnu::noinline]] void Responder::answer_part_again() {
  protect_pending_ack(context_, qp_);
  Response part;
  accept_part(part);
  if (part.packets == 0) return context_.count(Counter::rx_forgotten_duplicate);
  part.was_sent = true;
  part.end = std::min(part.end, state_.expected.since(part.first_psn));
  queue_part(part);
}

}  // namespace uroce::roce
