#include "roce/recovery/agreement.h"

#include "roce/base/random.h"
#include "roce/recovery/admission.h"

namespace uroce::roce::recovery {
namespace {

using namespace std::chrono_literals;
using wire::Nonce;

constexpr uint8_t kDatagramOpcode = wire::opcode_of(wire::Transport::ud, wire::Operation::send);

Nonce nonce_of(Context& context, Qp& qp) {
  Nonce& nonce = qp.recovery.agreement.ours;
  // The time makes it differ between connections even where the seed is fixed.
  Random random(context.resources().seed ^ uint64_t{value_of(qp.number)} << 40 ^
                static_cast<uint64_t>(context.now().time_since_epoch().count()));
  while (nonce == Nonce{}) nonce = Nonce{static_cast<uint32_t>(random.next())};
  return nonce;
}

/// Until a QP agrees, each loss costs its window, so a lost offer is soon repeated. Then the waits
/// grow, so that the few offers outlast a long pause or a congested start. They may all have gone
/// to one dead QP, so another QP may try again much later.
Time next_offer_to(const Peer& peer) {
  constexpr std::array<int, Agreement::kMostOffers> kWaits{0, 1, 1, 4, 32, 256};
  if (peer.unanswered_offers == Agreement::kMostOffers) return peer.offered_at + 1min;
  return peer.offered_at + kWaits[peer.unanswered_offers] * (2 * peer.rtt.overdue_after() + 10us);
}

/// The peer has echoed our nonce, so it is uroce, and it is the other end of this connection.
void confirm(Context& context, Qp& qp, Nonce theirs) {
  QpState& state = qp.recovery;
  state.agreement.theirs = theirs;
  if (std::exchange(state.is_selective, true)) return;
  state.agreement.offers_left = 0;
  // A pause may have made the peer look like one that acknowledges only on request.
  if (!state.peer->controller.is_lossy()) state.runs_that_must_ask = 0;
  if (state.loss) {
    state.loss->gap = {};
    state.loss->dcqcn = {};
    qp.adjust_rate();
  }
  state.peer->unanswered_offers = 0;
  state.peer->controller.on_agreement();
  set_window_limit(context, qp);
  context.count(Counter::sack_agreements);
}

/// Null unless the datagram is from the peer of a connected QP of this engine.
Qp* addressee_of(Context& context, const wire::Packet& packet,
                 const wire::SackAgreement& agreement) {
  Qp* qp = context.resources().qps.find(value_of(agreement.receiver_qp));
  const bool matches =
      qp != nullptr && qp->engine_index == context.index() && qp->recovery.peer != nullptr &&
      qp->is_receiving() && qp->attributes.peer == agreement.sender_qp &&
      qp->path.is_reverse_of(packet) && packet.bth.opcode == kDatagramOpcode &&
      packet.deth().qkey == wire::kManagementQkey &&
      wire::pkeys_match(context.resources().pkeys[qp->attributes.pkey_index], packet.bth.pkey);
  return matches ? qp : nullptr;
}

/// Whether the report speaks only of what the QP has sent.
bool is_plausible(const Context& context, const Qp& qp, Psn psn, const wire::Sack& report) {
  const auto was_sent = [&](Psn end) { return end - qp.requester.end_psn <= 0; };
  return qp.is_sending() && was_sent(psn + 1) && report.timestamp <= context.now() &&
         std::ranges::all_of(report.ranges, [&](const PsnRange& range) {
           return range.first - (psn + 1) > 0 && was_sent(range.end());
         });
}

/// Whether all that the report speaks of has been acknowledged since, or it repeats an old echo,
/// which would pass for a long round trip.
bool is_stale(const Qp& qp, Psn psn, const wire::Sack& report) {
  if (report.timestamp != Time{} && report.timestamp < qp.recovery.earliest_echo) {
    return true;
  }
  const auto is_past = [&](Psn end) { return end - qp.requester.unacknowledged < 0; };
  return is_past(psn + 1) && std::ranges::all_of(report.ranges, [&](const PsnRange& range) {
           return is_past(range.end());
         });
}

void send_without_psn(Context& context, Qp& qp, wire::Sack sack) {
  sack.receiver = qp.recovery.agreement.theirs;
  sack.sender = qp.recovery.agreement.ours;
  wire::Sack::Buffer buffer;
  const Bytes payload = wire::encode(sack, buffer);
  const TxPacket packet =
      context.batch().start(qp.path, {wire::opcode_of(qp.transport, wire::Operation::ack), 0,
                                      static_cast<uint32_t>(payload.size())});
  packet.put(wire::Header::aeth, wire::Aeth{});
  std::ranges::copy(payload, packet.payload);
  context.batch().add_filled(qp.path, packet, qp.sent);
}

}  // namespace

[[gnu::noinline]] void consider_offer(Context& context, Qp& qp, uint32_t psns) {
  Agreement& agreement = qp.recovery.agreement;
  Peer& peer = *qp.recovery.peer;
  agreement.psns_before_offer -= std::min<uint32_t>(agreement.psns_before_offer, psns);
  if (agreement.psns_before_offer != 0 || context.now() < next_offer_to(peer)) return;
  peer.offered_at = context.now();
  peer.unanswered_offers = std::min<uint8_t>(peer.unanswered_offers + 1, Agreement::kMostOffers);
  if (peer.unanswered_offers == Agreement::kMostOffers) peer.controller.on_offers_unanswered();
  --agreement.offers_left;
  schedule_control(context, qp, kOffer);
}

void send_agreement(Context& context, Qp& qp, Control control) {
  using enum wire::SackAgreement::Kind;
  const bool is_offer = control == kOffer;
  Path to_qp1 = qp.path;
  to_qp1.set_bth(wire::Bth::kMigrated, context.resources().pkeys[qp.attributes.pkey_index],
                 value_of(kManagementQp));
  const TxPacket packet =
      context.batch().start(to_qp1, {kDatagramOpcode, 0, wire::SackAgreement::kSize});
  packet.put(wire::Header::deth, wire::Deth{wire::kManagementQkey, value_of(kManagementQp)});
  store(packet.payload, wire::encode({is_offer ? offer : accept, qp.attributes.peer, qp.number,
                                      is_offer ? Nonce{} : qp.recovery.agreement.offered,
                                      nonce_of(context, qp), reach_of(context, qp)}));
  Traffic of_no_qp;
  context.batch().add_filled(to_qp1, packet, of_no_qp);
  if (is_offer) context.count(Counter::sack_offers_sent);
}

void on_agreement(Context& context, const wire::Packet& packet,
                  const wire::SackAgreement& agreement) {
  Qp* qp = context.options().repairs ? addressee_of(context, packet, agreement) : nullptr;
  const bool is_offer = agreement.kind == wire::SackAgreement::Kind::offer;
  if (qp == nullptr || (!is_offer && agreement.receiver != qp->recovery.agreement.ours)) {
    return context.count(is_offer ? Counter::sack_offers_ignored : Counter::rx_sack_errors);
  }
  // An offer may be old or forged, so it changes nothing that has been agreed.
  if (!qp->recovery.is_selective)
    qp->recovery.agreement.peer_reach = std::min(agreement.reach, Psn::kHalfSpace);
  if (is_offer) {
    qp->recovery.agreement.offered = agreement.sender;
    return schedule_control(context, *qp, kAccept);
  }
  confirm(context, *qp, agreement.sender);
  // The probe echoes the peer's nonce, and so completes the agreement at that end.
  schedule_control(context, *qp, kProbe);
}

void send_probe(Context& context, Qp& qp) {
  qp.recovery.earliest_echo = std::min(qp.recovery.earliest_echo, context.now());
  send_without_psn(context, qp, {.kind = wire::Sack::Kind::probe, .timestamp = context.now()});
}

void send_share(Context& context, Qp& qp) {
  send_without_psn(context, qp,
                   {.kind = wire::Sack::Kind::share,
                    .timestamp = context.now(),
                    .spacing = qp.recovery.peer->request_spacing});
  context.count(Counter::fair_shares_sent);
}

std::optional<wire::Sack> take_report(Context& context, Qp& qp, const wire::Packet& packet,
                                      std::span<PsnRange, wire::Sack::kMostRanges> ranges) {
  const auto drop = [&](Counter reason) {
    context.count(qp, reason);
    return std::nullopt;
  };
  const Nonce ours = qp.recovery.agreement.ours;
  if (ours == Nonce{}) return drop(Counter::rx_malformed);
  const std::optional<wire::Sack> sack = wire::decode_sack(packet.payload, ranges);
  if (!sack || sack->receiver != ours || qp.recovery.peer == nullptr ||
      (packet.aeth().syndrome() & wire::kSyndromeKindMask) != wire::kAck) {
    return drop(Counter::rx_sack_errors);
  }
  if (sack->kind == wire::Sack::Kind::share) {
    Peer& peer = *qp.recovery.peer;
    // Once a share has ended, the next may come from a restarted peer with another clock.
    if (peer.controller.has_share(context.now()) && sack->timestamp <= peer.share_sent_at) {
      return drop(Counter::rx_unexpected_response);
    }
    peer.share_sent_at = sack->timestamp;
    peer.controller.on_share(sack->spacing, context.now());
    context.count(Counter::fair_shares_received);
    return std::nullopt;
  }
  if (sack->kind == wire::Sack::Kind::probe) {
    confirm(context, qp, sack->sender);
    qp.recovery.timestamp_to_echo = sack->timestamp;
    if (!qp.responder.ack_pending) context.schedule_ack(qp, wire::kAck);
    return std::nullopt;
  }
  if (!is_plausible(context, qp, packet.bth.psn(), *sack)) return drop(Counter::rx_sack_errors);
  if (is_stale(qp, packet.bth.psn(), *sack)) return drop(Counter::rx_unexpected_response);
  if (sack->timestamp != Time{}) qp.recovery.earliest_echo = sack->timestamp + 1ns;
  confirm(context, qp, sack->sender);
  return sack;
}

Bytes make_report(Context& context, Qp& qp, wire::Sack::Buffer& buffer) {
  QpState& state = qp.recovery;
  const wire::Sack report{
      .receiver = state.agreement.theirs,
      .sender = state.agreement.ours,
      .duplicates = state.duplicates,
      .host_delay = std::max(context.recovery().poll_gap, context.forwarding_delay()),
      .timestamp = std::exchange(state.timestamp_to_echo, {}),
      .ranges = state.loss ? state.loss->arrivals.behind(qp.responder.expected)
                           : std::span<const PsnRange>()};
  const bool has_news = std::exchange(state.has_new_duplicates, false) || !report.ranges.empty() ||
                        report.timestamp != Time{} || report.host_delay >= kLeastReportedDelay;
  return has_news ? wire::encode(report, buffer) : Bytes();
}

}  // namespace uroce::roce::recovery
