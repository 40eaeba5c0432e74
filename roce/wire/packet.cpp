#include "roce/wire/packet.h"

#include <algorithm>
#include <atomic>

#include "roce/wire/sack.h"

namespace uroce::wire {
namespace {

Verdict parse_view(const FrameView& view, Packet& packet) {
  Unchecked datagram{};
  const Verdict verdict = parse_headers(view, packet, datagram);
  return verdict != Verdict::good || icrc_matches({datagram.bytes, datagram.size})
             ? verdict
             : Verdict::bad_icrc;
}

}  // namespace

Bytes FrameView::copy_headers(Bytes exposed, HeaderCopy& copy) {
  const bool fits = exposed.size() <= copy.size();
  if (fits) {
    std::copy_n(exposed.data(), exposed.size(), copy.data());
  } else {
    copy = load<HeaderCopy>(exposed.data());
  }
  // Without the fence, the compiler could go back to the frame for what it has copied.
  std::atomic_signal_fence(std::memory_order_seq_cst);
  return {fits ? copy.data() : exposed.data(), exposed.size()};
}

Verdict parse_headers(const FrameView& view, Packet& packet, Unchecked& checked_by_icrc) {
  if (view.frame.size() < kShortestFrame) return Verdict::malformed;
  checked_by_icrc = {};
  const Verdict verdict = detail::parse_network(
      EthernetPayload::of({view.headers, view.frame.size()}), false, view, packet, checked_by_icrc);
  // Malformed transport headers may come from corruption, so a bad ICRC is reported first.
  const bool is_corrupt = verdict != Verdict::good && checked_by_icrc.size != 0 &&
                          !icrc_matches({checked_by_icrc.bytes, checked_by_icrc.size});
  return is_corrupt ? Verdict::bad_icrc : verdict;
}

Verdict parse(Bytes frame, Packet& packet) { return parse_view(FrameView(frame), packet); }

Verdict parse_exposed(Bytes frame, HeaderCopy& headers, Packet& packet) {
  return parse_view(FrameView(frame, headers), packet);
}

namespace {

/// From where a good frame would have its BTH. Empty if that does not fit.
Bytes peek_transport(Bytes frame) {
  if (frame.size() <= kShortestFrame) return {};
  const Bytes ip = EthernetPayload::of(frame).bytes;
  const size_t offset = (ip[0] >> 4 == 4 ? sizeof(Ipv4) : sizeof(Ipv6)) + sizeof(Udp);
  return offset + sizeof(Bth) > ip.size() ? Bytes() : ip.subspan(offset);
}

}  // namespace

bool looks_like_response(Bytes frame) {
  const Bytes transport = peek_transport(frame);
  return !transport.empty() && kOpcodes[load<Bth>(transport.data()).opcode].is_response();
}

QpNumber peek_destination(Bytes frame) {
  const Bytes transport = peek_transport(frame);
  if (transport.empty()) return {};
  const QpNumber number = load<Bth>(transport.data()).qp();
  constexpr size_t kMad = sizeof(Bth) + sizeof(Deth);
  if (number != kManagementQp || kMad + SackAgreement::kSize > transport.size()) return number;
  const auto agreement = decode_agreement(transport.subspan(kMad, SackAgreement::kSize));
  return agreement ? agreement->receiver_qp : number;
}

}  // namespace uroce::wire
