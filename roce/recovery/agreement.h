// How two QPs agree on selective acknowledgement, and the packets that they may then exchange.
// doc/sack.md specifies both.
#pragma once

#include "roce/recovery/common.h"

namespace uroce::roce::recovery {

/// Whether both ends have agreed.
inline bool is_selective(const Qp& qp) { return qp.recovery.is_selective; }

/// A datagram to QP1 holds this offer or accept.
void on_agreement(Context& context, const wire::Packet& packet,
                  const wire::SackAgreement& agreement);

/// An ACK with a payload has come. Returns its report, if it has a valid one.
std::optional<wire::Sack> take_report(Context& context, Qp& qp, const wire::Packet& packet,
                                      std::span<PsnRange, wire::Sack::kMostRanges> ranges);

/// The payload of a selective QP's next ACK. It is empty if the plain ACK says all.
Bytes make_report(Context& context, Qp& qp, wire::Sack::Buffer& buffer);

/// Whether a probe waits for its report. A later echo would pass for a long round trip.
inline bool has_timestamp_to_echo(const Qp& qp) { return qp.recovery.timestamp_to_echo != Time{}; }
/// A NAK has answered the probe, if there was one.
inline void forget_echo(Qp& qp) { qp.recovery.timestamp_to_echo = {}; }

/// Whether the request is a READ for which the responder is to keep no resource. The peer may agree
/// before we do. Until we have, the payload tells a part from a standard READ with that reserved
/// bit set, which a receiver must ignore.
inline bool is_read_part(const Qp& qp, const wire::Packet& packet) {
  const QpState& state = qp.recovery;
  return (packet.bth.ack_request_and_psn & wire::kReadPart) != 0 &&
         packet.info().operation == wire::Operation::read &&
         (state.is_selective || (state.agreement.ours != wire::Nonce{} && packet.size() != 0));
}

// The rest is for this folder.

/// Whether the peer of a QP that has not agreed may still prove to be uroce.
inline bool may_yet_agree(const Qp& qp) {
  const QpState& state = qp.recovery;
  return state.peer != nullptr && state.agreement.offers_left != 0 &&
         state.peer->unanswered_offers + 1 < Agreement::kMostOffers;
}
/// A QP that has not agreed yet has sent `psns` more.
void consider_offer(Context& context, Qp& qp, uint32_t psns);
void send_agreement(Context& context, Qp& qp, Control control);
void send_probe(Context& context, Qp& qp);
void send_share(Context& context, Qp& qp);

}  // namespace uroce::roce::recovery
