// Floods leave memory bounded, the log quiet and established QPs moving.
#include "roce/wire/headers.h"
#include "test/stress/siege.h"
#include "test/support/heap.h"
#include "test/unit/pmd/frames.h"

namespace uroce::test {
namespace {

using packets::Packet;

constexpr int64_t kKib = 1024;
constexpr int64_t kMib = 1024 * kKib;
constexpr uint8_t kRcBits = 0x00;
constexpr uint8_t kUcBits = 0x20;
constexpr uint8_t kUdBits = 0x60;

void check_withstood(const Siege::Outcome& outcome, int64_t most_growth, Where where = {}) {
  if (outcome.growth > most_growth || outcome.late_growth > most_growth / 32)
    where.fail("memory grew");
  if (outcome.worst_share < 0.5) where.fail("the QP was held up");
}

Frame frame_of(const packets::Envelope& envelope, Packet packet, uint8_t transport, uint32_t qp) {
  packet.transport = transport;
  packet.qp = packet.source_qp = qp;
  return packets::encode(envelope, std::move(packet));
}

Frame changed(Frame frame, size_t offset, uint8_t flipped) {
  frame.at(offset) ^= flipped;
  return frame;
}

pmd::End end_of(const packets::Envelope& envelope) {
  return {envelope.source_mac, to_string(envelope.source)};
}

pmd::End other_end_of(const packets::Envelope& envelope) {
  return {envelope.destination_mac, to_string(envelope.destination)};
}

/// A frame for each reason to drop one, by the name of its counter.
std::vector<std::pair<const char*, Frame>> bad_frames(Siege& siege) {
  Host& host = siege.victim.host;
  const packets::Envelope peer = siege.from(siege.ally.host.station.address());
  const auto qp_of = [&](const QpConfig& config) {
    ibv_qp* qp = create_qp(host, config);
    connect(qp, config, {peer.source, 0xABCDEF});
    return qp;
  };
  const uint32_t rc = qp_of({})->qp_num;
  const uint32_t ud = qp_of({.type = IBV_QPT_UD})->qp_num;
  ibv_qp* narrow = qp_of({.type = IBV_QPT_UD});
  post_receive(narrow, 0, {host.buffer.sge(0, 8)});
  const Packet send = packets::send(packets::kOnly, 0, packets::bytes(64));
  const Packet datagram = packets::datagram(packets::bytes(64), kQkey);
  const auto to_rc = [&](const Packet& packet) { return frame_of(peer, packet, kRcBits, rc); };
  const Frame good = to_rc(send);
  packets::Envelope tagged = peer;
  tagged.vlan = 7;
  const pmd::End source = end_of(siege.from(Siege::stranger(1)));
  const pmd::End target = other_end_of(peer);
  const Frame ping = pmd::message(source, target, 1, 64, pmd::hex("0800 0000 00010001"));

  return {
      {"rx_other_mac", changed(good, 4, 0x80)},
      {"rx_other_vlan", frame_of(tagged, send, kRcBits, rc)},
      {"rx_other_address", pmd::arp(1, source, {{}, "198.18.9.9"}, kBroadcastMac)},
      {"rx_other_protocol", pmd::udp(source, target, 53)},
      {"rx_own_frames", pmd::arp(1, other_end_of(peer), {{}, "198.18.9.9"}, kBroadcastMac)},
      {"rx_bad_header", Frame(good.begin(), good.begin() + 16)},
      {"rx_bad_checksum", changed(ping, ping.size() - 1, 1)},
      {"rx_malformed", Frame(good.begin(), good.end() - 8)},
      {"rx_icrc_errors", changed(good, good.size() - 1, 1)},
      {"rx_bad_version", to_rc(send.with(&Packet::version, 1))},
      {"rx_unknown_qp", frame_of(peer, send, kRcBits, rc ^ 0x800000)},
      {"rx_wrong_state", frame_of(peer, send, kRcBits, create_qp(host)->qp_num)},
      {"rx_wrong_transport", frame_of(peer, send, kUcBits, rc)},
      {"rx_wrong_source", frame_of(siege.from(Siege::stranger(1)), send, kRcBits, rc)},
      {"rx_pkey_violations", to_rc(send.with(&Packet::pkey, 0x1234))},
      {"rx_qkey_violations", frame_of(peer, datagram.with(&Packet::qkey, 1), kUdBits, ud)},
      {"rx_no_group", frame_of(peer, datagram, kUdBits, 0xFFFFFF)},
      {"rx_datagram_too_long", frame_of(peer, datagram, kUdBits, narrow->qp_num)},
      {"rx_unexpected_response", to_rc(packets::ack(77).credits(0).after(0))},
      {"rx_forgotten_duplicate", to_rc(packets::read(0xFFFF00, host.buffer.remote(), 8))},
      {"duplicate_request", to_rc(send.with(&Packet::psn, 0xFFFFFF))},
      {"rx_after_gap", frame_of(peer, send.with(&Packet::psn, 5000), kRcBits, qp_of({})->qp_num)},
      {"out_of_buffer", good},
      {"cm_drop_unsupported",
       frame_of(peer, packets::datagram(packets::bytes(256), wire::kManagementQkey), kUdBits, 1)},
  };
}

TEST(a_flood_of_every_kind_of_bad_frame_takes_no_memory) {
  Siege siege;
  const auto frames = bad_frames(siege);
  const auto outcome =
      siege.flood(2s, [&](uint32_t number) { return frames[number % frames.size()].second; });
  check_withstood(outcome, 64 * kKib);
  for (const auto& [name, frame] : frames) {
    const Note note(name);
    // The first frame after a gap draws a NAK, and is counted as that.
    CHECK(siege.victim.host.counter(name) + 1 >= 2 * Siege::kFramesPerSecond / frames.size());
  }
}

TEST(a_flood_of_packets_behind_gaps_fills_only_the_pool_for_them) {
  Siege siege;
  const packets::Envelope peer = siege.from(siege.ally.host.station.address());
  std::vector<uint32_t> numbers;
  while (numbers.size() < 16) {
    ibv_qp* qp = create_qp(siege.victim.host);
    connect(qp, {}, {peer.source, 0xABCDEF});
    numbers.push_back(qp->qp_num);
  }
  const auto outcome = siege.flood(3s, [&](uint32_t number) {
    const auto psn = static_cast<int32_t>(1 + number / numbers.size() % 1000);
    return frame_of(peer, packets::send(packets::kOnly, psn), kRcBits,
                    numbers[number % numbers.size()]);
  });
  check_withstood(outcome, 40 * kMib);
  CHECK(siege.victim.host.counter("rx_hold_overflow") > 0);
}

/// With the longest timeouts, which ask to be remembered longest.
Frame request(const Siege& siege, const IpAddress& source, uint32_t number) {
  const packets::Envelope envelope = siege.from(source);
  const cm::Route route{{source, 40000}, {envelope.destination, kPort}};
  const cm::Mad mad =
      cm::encode({number, cm::Req{.sender = cm::CommId{number + 1},
                                  .service = cm::Service::of(cm::PortSpace::tcp, route),
                                  .qp = QpNumber{number + 2},
                                  .receiver_timeout = 31,
                                  .sender_timeout = 31,
                                  .max_retries = 15,
                                  .mtu = IBV_MTU_1024,
                                  .sender_gid = source,
                                  .receiver_gid = envelope.destination}});
  return frame_of(envelope, packets::datagram({mad.begin(), mad.end()}, wire::kManagementQkey),
                  kUdBits, 1);
}

TEST(a_flood_of_requests_that_nobody_fetches_fills_only_the_backlog_and_its_queue) {
  Siege siege;
  rdma_cm_id* listener = siege.victim.listen();
  const auto outcome = siege.flood(
      2s, [&](uint32_t number) { return request(siege, Siege::stranger(number), number); });
  check_withstood(outcome, 4 * kMib);
  CHECK_EQ(siege.victim.host.counter("cm_drop_backlog"), 2 * Siege::kFramesPerSecond - 1024 - 4096);
  Program::destroy(listener);
  siege.check_connects();
}

TEST(a_flood_of_requests_for_a_closed_port_draws_rejects_that_leave_room) {
  Siege siege;
  const IpAddress source = siege.ally.host.station.address();
  check_withstood(siege.flood(7s, [&](uint32_t number) { return request(siege, source, number); }),
                  2 * kMib);
  CHECK_EQ(siege.victim.host.counter("cm_no_listener"), 7 * Siege::kFramesPerSecond);
  siege.check_connects();
}

// This fills the table of ended connections, the queue of messages and the table of neighbours.
TEST(a_flood_of_requests_from_forged_addresses_that_the_program_rejects_is_bounded) {
  Siege siege;
  siege.victim.listen();
  siege.victims_program = [&] {
    while (const std::optional<Seen> seen = siege.victim.poll()) Program::destroy(seen->id);
  };
  const auto outcome = siege.flood(
      8s, [&](uint32_t number) { return request(siege, Siege::stranger(number), number); });
  check_withstood(outcome, 32 * kMib);
  // Each costs a walk through the thousands of messages that wait for a neighbour.
  CHECK(outcome.epochs < 8 * 50);
  for (const char* name : {"cm_evicted", "tx_management_overflow", "neighbour_table_full"}) {
    const Note note(name);
    CHECK(siege.victim.host.counter(name) > 0);
  }
  siege.check_connects();
}

TEST(a_flood_of_arp_discovery_and_pings_fills_only_part_of_the_neighbour_table) {
  Siege siege;
  const auto outcome = siege.flood(2s, [&](uint32_t number) -> Frame {
    const uint32_t kind = number % 6;
    // The last kind gives a new MAC to a stranger that is remembered.
    const uint32_t who = kind == 5 ? number % 100 * 6 : number;
    const auto envelope = siege.from(Siege::stranger(who, kind == 1 ? kIpv6Gid : kIpv4Gid));
    pmd::End from = end_of(envelope);
    const pmd::End to = other_end_of(envelope);
    if (kind == 0) return pmd::arp(1, from, to, kBroadcastMac);
    if (kind == 1) {
      return pmd::message(from, to, 58, 255,
                          pmd::hex("8700 0000 00000000") + pmd::octets_of(envelope.destination) +
                              pmd::hex("0101") + pmd::octets_of(from.mac));
    }
    if (kind == 2) return pmd::message(from, to, 1, 64, pmd::hex("0800 0000 00010001"));
    if (kind == 3) return pmd::arp(2, from, to, to.mac);
    if (kind == 4) return pmd::arp(1, {from.mac, to.address}, to, kBroadcastMac);
    from.mac.bytes[2] = static_cast<uint8_t>(number / 600);
    return pmd::arp(1, from, from, kBroadcastMac);
  });
  check_withstood(outcome, 256 * kKib);
  CHECK_EQ(siege.victim.host.counter("echo_replies"), 2 * Siege::kFramesPerSecond / 6);
  CHECK_EQ(siege.victim.host.counter("address_conflicts"), 2 * Siege::kFramesPerSecond / 6);
  siege.check_connects();
}

// No frame is logged, but the peer of a memif or vhost port can take the link down.
TEST(a_link_that_flaps_fills_neither_the_log_nor_the_queue_of_events) {
  Siege siege;
  const Host& host = siege.victim.host;
  const LogCount log;
  const auto start = std::chrono::steady_clock::now();
  const auto flap = [&] {
    for (int i = 0; i < 2000; ++i) {
      host.station.set_link_up(i % 2 != 0);
      uroce_poll(host.context);
    }
  };
  flap();
  const int64_t before = heap::bytes();
  flap();
  CHECK(heap::bytes() - before < 16 * kKib);
  const uint64_t seconds = (std::chrono::steady_clock::now() - start) / 1s + 2;
  CHECK(log.lines > 0);
  CHECK(log.lines <= 21 * seconds);
}

}  // namespace
}  // namespace uroce::test
