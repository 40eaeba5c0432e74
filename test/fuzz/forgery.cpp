#include "test/fuzz/forgery.h"

#include "roce/wire/icrc.h"
#include "roce/wire/ids.h"
#include "roce/wire/inet.h"

namespace uroce::fuzz {
namespace {

using packets::Packet;

uint8_t transport_bits(ibv_qp_type type) {
  if (type == IBV_QPT_RC) return 0x00;
  if (type == IBV_QPT_UC) return 0x20;
  return type == IBV_QPT_UD ? 0x60 : 0xA0;
}

/// `part` makes one packet from its place and its payload.
std::vector<Packet> segments(uint32_t size, uint32_t mtu, auto part) {
  const uint32_t count = std::max(1U, (size + mtu - 1) / mtu);
  std::vector<Packet> all;
  all.reserve(count);
  for (uint32_t i = 0; i < count; ++i) {
    all.push_back(part(packets::place_of(i, count), packets::bytes(std::min(mtu, size - i * mtu))));
  }
  return all;
}

std::vector<Packet> some_request(Input& input, const End& victim) {
  using namespace packets;
  const uint32_t kind = input.below(12);
  const uint32_t size = kind >= 8 ? 8 : victim.some_size(input);
  const Remote target = victim.memory.remote(input, size);
  const uint32_t claimed = input.around(size);
  switch (kind) {
    case 5:
    case 6:
      return {read(0, target, claimed)};
    case 7:
      return {flush(0, target, claimed, input.around<uint8_t>(1))};
    case 8:
      return {fetch_add(0, target, 1)};
    case 9:
      return {compare_swap(0, target, 0, 1)};
    case 10:
      return {atomic_write(0, target, bytes(claimed % 32))};
    default:
      break;
  }
  std::vector<Packet> all = segments(size, victim.mtu(), [&](Place place, const Data& data) {
    return kind < 2 ? send(place, 0, data) : write(place, 0, data, target, claimed);
  });
  const uint32_t extra = input.below(8);
  if (extra == 7) all.back() = all.back().immediate(1);
  if (extra == 6 && kind < 2) all.back() = all.back().invalidate(victim.memory.window()->rkey);
  return all;
}

std::vector<Packet> some_response(Input& input, const End& victim) {
  using namespace packets;
  switch (input.below(8)) {
    case 0:
    case 1:
      return {ack(0).credits(input.below(32))};
    case 2:
      return {nak(0, input.around<uint8_t>(kSequence))};
    case 3:
      return {rnr_nak(0, input.below(32))};
    case 4:
      return {atomic_ack(0, 1)};
    case 5:
      return {cnp()};
    default:
      return segments(victim.some_size(input), victim.mtu(),
                      [](Place place, const Data& data) { return response(place, 0, data); });
  }
}

void fill_in(Packet& packet, const End& victim, const End& peer) {
  packet.transport = packet.transport.value_or(transport_bits(victim.config.type));
  packet.syndrome = packet.syndrome.value_or(packets::kNoCredits);
  packet.qp = victim.qp->qp_num;
  packet.source_qp = peer.qp->qp_num;
  packet.qkey = victim.config.qkey;
  packet.srq = victim.srq_number();
  packet.msn = 0;
}

}  // namespace

packets::Envelope envelope_between(const test::Station& from, const test::Station& to,
                                   uint8_t gid) {
  return {.source_mac = from.mac(),
          .destination_mac = to.mac(),
          .vlan = to.config().vlan_id,
          .source = from.address(gid),
          .destination = to.address(gid)};
}

test::Frame management_frame(const packets::Envelope& envelope, Bytes mad) {
  Packet packet = packets::datagram({mad.begin(), mad.end()}, wire::kManagementQkey);
  packet.transport = transport_bits(IBV_QPT_UD);
  packet.qp = packet.source_qp = value_of(kManagementQp);
  packet.ack_request = false;
  packet.migrated = true;
  return packets::encode(envelope, packet);
}

void tamper(Input& input, test::Frame& frame, size_t reach) {
  input.spoil(frame, reach);
  if (input.one_in(16)) frame.resize(input.below(frame.size() + 8));
  size_t ip = sizeof(wire::Ethernet);
  if (frame.size() < ip + sizeof(wire::VlanTag) + sizeof(wire::Ipv4)) return;
  if (load<wire::Ethernet>(frame.data()).type == wire::kEtherTypeVlan) ip += sizeof(wire::VlanTag);
  const bool is_v4 = frame[ip] >> 4 == 4;
  const size_t header = is_v4 ? sizeof(wire::Ipv4) : sizeof(wire::Ipv6);
  const size_t size = load<Be16>(&frame[ip + (is_v4 ? 2 : 4)]) + (is_v4 ? 0 : header);
  if (size % 4 != 0 || ip + size > frame.size() ||
      size < header + sizeof(wire::Udp) + sizeof(wire::Bth) + wire::kIcrcSize) {
    return;
  }
  const size_t covered = size - wire::kIcrcSize;
  store(&frame[ip + covered], wire::icrc({&frame[ip], covered}));
}

std::vector<test::Frame> forge_message(Input& input, const End& victim, const End& peer) {
  const bool is_response = input.one_in(3);
  const std::vector<Packet> message =
      is_response ? some_response(input, victim) : some_request(input, victim);
  const uroce_qp_status status = test::status_of(victim.qp);
  uint32_t psn = is_response ? status.unacknowledged_psn : status.expected_psn;
  psn = input.around(psn + input.pick({0, 0, 0, 0, 1, 2, 4, -1, -2, 1 << 23}));

  // What is odd about this message, if anything. Most oddities hit just one of its packets.
  const uint32_t oddity = input.below(24);
  const uint32_t odd_one = input.below(message.size());
  const uint8_t gid = oddity == 1 ? input.below(3) : victim.config.gid;
  packets::Envelope envelope = envelope_between(peer.host.station, victim.host.station, gid);
  if (oddity == 2) envelope.traffic_class = wire::kEcnCongested;
  if (oddity == 3 && gid == test::kIpv4Gid) envelope.destination = kGroup;
  const uint8_t flags = input.number();

  std::vector<test::Frame> frames;
  for (uint32_t index = 0; index < message.size(); ++index) {
    Packet packet = message[index];
    fill_in(packet, victim, peer);
    packet.psn = static_cast<int32_t>((psn + index) & kMask24);
    packet.ack_request = (flags & (index + 1 == message.size() ? 3 : 4)) != 0;
    packet.migrated = (flags & 0x18) != 0;
    if (oddity == 3) packet.qp = value_of(kMulticastQp);
    const uint32_t flaw = index == odd_one ? oddity : 0;
    if (flaw == 4 || flaw == 5) continue;
    if (flaw == 6) packet.opcode = input.below(32);
    if (flaw == 7) packet.payload.resize(input.below(wire::kMaxPathMtu + 64));
    frames.push_back(packets::encode(envelope, packet));
    if (flaw == 8) frames.push_back(frames.back());
    if (flaw == 9 || flaw == 10) tamper(input, frames.back(), 112);
  }
  return frames;
}

}  // namespace uroce::fuzz
