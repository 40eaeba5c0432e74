// How a responder applies its ResponsePacer to the parts of READs.
#pragma once

#include "roce/recovery/common.h"

namespace uroce::roce::recovery {

/// Gives the part that `packet` asks for its time.
inline Departure schedule_part(Context& context, Qp& qp, const wire::Packet& packet,
                               const Response& part) {
  const Duration spacing(uint32_t{load<wire::PartSpacing>(packet.payload.data())});
  return qp.recovery.peer->response_pacer.schedule(part.packets * qp.attributes.path_mtu, spacing,
                                                   context.now(), context.recovery().poll_gap,
                                                   context.recovery().wait_of_lone_frame());
}

/// Whether the responses of the part at the front of the queue may leave now. If not, the QP is
/// woken to ask again.
inline bool is_part_due(Context& context, Qp& qp) {
  // Parts that must wait have piled up, so the host does not wake for packets. The next ones come
  // only as these are answered, and a nap after each would stall the stream for its whole length.
  // So the engine stays busy until no part has come for as long as the longest such nap.
  constexpr Duration kLongestNap = std::chrono::milliseconds(1);
  const Time now = context.now();
  const Time time = qp.recovery.peer->response_pacer.leaves_at(
      qp.responder.queued_responses.front()->departure, now);
  Time& busy_until = context.recovery().busy_until;
  if (time > now || now < busy_until) busy_until = now + kLongestNap;
  if (time > now) context.timers().wake_by(qp, time);
  return time <= now;
}

/// What a response tells the requester in place of the MSN, in microseconds. 0 if nothing.
inline uint32_t host_delay_of(const Qp& qp, const Response& response) {
  if (!response.is_part) return 0;
  const Duration delay =
      qp.recovery.peer->response_pacer.host_delay(qp.responder.queued_responses.front()->departure);
  if (delay < kLeastReportedDelay) return 0;
  return std::min<int64_t>(delay / std::chrono::microseconds(1), kMask24);
}

}  // namespace uroce::roce::recovery
