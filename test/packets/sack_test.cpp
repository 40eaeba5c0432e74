// Selective acknowledgement, against a peer that the test plays by hand from doc/sack.md.
#include <fstream>
#include <sstream>

#include "test/packets/script.h"
#include "test/support/load.h"

namespace uroce::packets {
namespace {

constexpr uint32_t kPeerNonce = 0xFEEDC0DE;
constexpr uint16_t kOffer = 0xFF01;
constexpr uint16_t kAccept = 0xFF02;
constexpr uint8_t kPart = 0x40;
constexpr uint8_t kUnordered = 0x20;
constexpr uint8_t kContinues = 0x10;
constexpr uint8_t kHostDelay = 0x40;

void append_field(Data& data, size_t size, uint64_t value) {
  while (size-- > 0) data.push_back(size < 8 ? static_cast<uint8_t>(value >> 8 * size) : 0);
}

uint64_t field_at(const Data& data, size_t offset, size_t size) {
  uint64_t value = 0;
  for (size_t i = 0; i < size; ++i) value = value << 8 | data.at(offset + i);
  return value;
}

Packet as_part(Packet request, uint8_t bits, Duration spacing = {}) {
  append_field(request.payload, 4, spacing.count());
  return request.with(&Packet::extension_bits, bits);
}

struct SackRange {
  int32_t first;
  uint32_t count;
};

struct SackScript : Script {
  explicit SackScript(Manner manner = Manner::adaptive) : Script({}, {}, manner) {}
  SackScript(const QpConfig& settings, const test::HostConfig& host_config)
      : Script(settings, host_config, Manner::adaptive) {}

  void in_mad(const Data& mad) {
    Packet packet = datagram(mad, 0x80010000);
    packet.transport = 0x60;
    packet.qp = packet.source_qp = 1;
    in(packet);
  }
  [[nodiscard]] Data mad(uint16_t attribute, uint32_t echo, uint32_t from = kPeerQp) const {
    Data data{1, 0x0F, 1, 3};
    append_field(data, 12, 0);
    append_field(data, 2, attribute);
    append_field(data, 6, 0);
    for (const char letter : std::string_view("uroceSA1")) data.push_back(letter);
    for (const uint32_t word : {qp->qp_num, from, echo, kPeerNonce, 4096U}) {
      append_field(data, 4, word);
    }
    data.resize(256);
    return data;
  }
  [[nodiscard]] Data extension(uint8_t kind, const std::vector<SackRange>& ranges,
                               uint64_t timestamp = 0) const {
    Data data{kind, static_cast<uint8_t>(ranges.size()), 0, 0};
    for (const uint32_t word : {nonce, kPeerNonce, 0U}) append_field(data, 4, word);
    append_field(data, 8, timestamp);
    for (const auto& [first, count] : ranges) {
      append_field(data, 4, (count - 1) << 24 | our_psn(first));
    }
    return data;
  }
  [[nodiscard]] Packet report(int32_t psn, const std::vector<SackRange>& ranges,
                              uint64_t timestamp = 0) const {
    return ack(psn).with(&Packet::payload, extension(1, ranges, timestamp));
  }

  [[nodiscard]] Packet share(Duration spacing, uint64_t timestamp = 77) const {
    Data data{3, 0, 0, 0};
    for (const uint32_t word : {nonce, kPeerNonce}) append_field(data, 4, word);
    append_field(data, 4, spacing.count());
    append_field(data, 8, timestamp);
    return ack(0).with(&Packet::payload, data);
  }

  /// A WRITE of PSNs 0 to 15 and its ACK, 100 us later. By then the QP has made its offer.
  void send_enough_to_offer() {
    post_write(100, 16 * kMtu);
    world.run_for(100us);
    take_all();
    in(ack(15));
    completes(100);
  }
  void agree_as_requester() {
    send_enough_to_offer();
    nonce = field_at(management.at(0).payload, 44, 4);
    in_mad(mad(kAccept, nonce));
    CHECK_EQ(take_all().at(0).payload.at(0), 2);
  }
  void agree_as_responder() {
    in_mad(mad(kOffer, 0));
    nonce = field_at(management.at(0).payload, 44, 4);
    in(ack(0).with(&Packet::payload, extension(2, {}, 77)));
    CHECK_EQ(field_at(take_all().at(0).payload, 16, 8), 77);
  }

  [[nodiscard]] std::string mode() const { return test::status_of(qp).recovery; }
  [[nodiscard]] ibv_qp_state qp_state() const { return test::state_of(qp); }
  std::vector<Packet> sent_within(Duration duration) {
    world.run_for(duration);
    return take_all();
  }
  [[nodiscard]] Packet small_write(int32_t psn) const {
    return write_only(psn, chunk(psn, 8), landing.remote(psn * 8));
  }
  [[nodiscard]] Packet part(int32_t psn, uint32_t count, uint8_t bits,
                            Duration spacing = {}) const {
    return as_part(read(psn, source.remote(psn * kMtu), count * kMtu), bits, spacing);
  }

  uint32_t nonce = 0;
};

TEST(a_silent_address_is_asked_six_times_and_sees_only_standard_packets) {
  SackScript s;
  for (int32_t round = 0; round < 40; ++round) {
    if (round == 20) {
      s.qp = test::create_qp(s.host, s.config);
      s.reconnect();
    }
    s.post_write(1, 16 * kMtu);
    for (const Packet& packet : s.sent_within(50us)) {
      CHECK(!packet.is_response());
      CHECK_EQ(packet.extension_bits, 0);
    }
    s.in(ack(round % 20 * 16 + 15));
    s.completes(1);
    s.quiet(100ms);
  }
  CHECK_EQ(s.management.size(), 6);
  CHECK_EQ(s.mode(), "standard");
}

TEST(textbook_mode_neither_offers_nor_accepts) {
  SackScript s(Manner::textbook);
  s.send_enough_to_offer();
  s.in_mad(s.mad(kOffer, 0));
  CHECK(s.management.empty());
  CHECK_EQ(s.counter("sack_offers_ignored"), 1);
  CHECK_EQ(s.mode(), "textbook");
}

TEST(only_an_accept_from_the_peer_qp_with_our_nonce_confirms) {
  SackScript s;
  s.send_enough_to_offer();
  const Data offer = s.management.at(0).payload;
  const auto nonce = static_cast<uint32_t>(field_at(offer, 44, 4));
  // Linux answers a MAD that it does not know with the same bytes, another method and a status.
  Data refusal = s.mad(kAccept, nonce);
  refusal[3] = 0x81;
  for (const Data& mad : {offer, refusal, s.mad(kAccept, nonce + 1), s.mad(kOffer, 0),
                          s.mad(kAccept, nonce, kPeerQp + 1)}) {
    s.in_mad(mad);
    CHECK_EQ(s.mode(), "standard");
  }
  s.in_mad(s.mad(kAccept, nonce));
  s.take_all();
  CHECK_EQ(s.mode(), "selective");
}

TEST(the_peers_reach_limits_a_run_that_began_before_the_agreement) {
  SackScript s;
  s.send_enough_to_offer();
  const test::Request unsignalled{.sges = {s.source.sge(0, 8)}, .flags = 0};
  s.post(unsignalled);
  s.out(send(kOnly, 16, bytes(8)).ask(false));
  Data accept = s.mad(kAccept, field_at(s.management.at(0).payload, 44, 4));
  store(&accept.at(48), Be32(1));
  s.in_mad(accept);
  s.take_all();
  CHECK_EQ(test::status_of(s.qp).window, 1);
  s.post(unsignalled);
  s.quiet(20us);
  s.in(ack(16));
  s.out(send(kOnly, 17, bytes(8)));
  s.in(ack(17));
}

TEST(a_peer_that_restarts_as_another_stack_is_not_taken_for_uroce) {
  SackScript s;
  s.agree_as_requester();
  s.qp = test::create_qp(s.host, s.config);
  s.reconnect();
  s.send_enough_to_offer();
  s.in_mad(s.mad(kAccept, s.nonce));
  CHECK_EQ(s.mode(), "standard");
  s.in({s.small_write(1), s.small_write(2), s.small_write(3)});
  s.out({ack(-1), nak(0, kSequence)});
}

TEST(a_qp_that_is_reset_sends_the_restarted_peer_no_part_probe_or_report) {
  SackScript s;
  s.agree_as_requester();
  s.reconnect();
  // A probe of the peer's last life is still on its way.
  s.in(ack(0).with(&Packet::payload, s.extension(2, {}, 77)));
  s.send_enough_to_offer();
  s.post_read(1, 4 * kMtu);
  s.out(read(16, far(), 4 * kMtu));
  const std::vector<Packet> probes = s.sent_within(5ms);
  CHECK(!probes.empty());
  for (const Packet& probe : probes) {
    CHECK(!probe.is_response());
    CHECK(probe.payload.empty());
    CHECK_EQ(probe.extension_bits, 0);
  }
  s.in(responses(16, 4));
  s.completes(1);
  s.in({s.small_write(1), s.small_write(2), s.small_write(3)});
  s.out({ack(-1), nak(0, kSequence)});
  CHECK_EQ(s.mode(), "standard");
}

TEST(a_responder_that_has_only_accepted_still_sends_standard_naks) {
  SackScript s;
  s.in_mad(s.mad(kOffer, 0));
  CHECK_EQ(field_at(s.management.at(0).payload, 40, 4), kPeerNonce);
  s.in({s.small_write(1), s.small_write(2), s.small_write(3)});
  s.out({ack(-1), nak(0, kSequence)});
}

TEST(a_responder_reports_what_it_holds_and_places_it_in_order) {
  SackScript s;
  s.agree_as_responder();
  s.in({s.small_write(0), s.small_write(2), s.small_write(3), s.small_write(5)});
  const Packet report = s.take_all().at(0);
  CHECK_EQ(report.psn, 0);
  CHECK_EQ(field_at(report.payload, 0, 2), 0x0102);
  CHECK_EQ(field_at(report.payload, 4, 4), kPeerNonce);
  CHECK_EQ(field_at(report.payload, 24, 4), 1U << 24 | s.peer_psn(2));
  CHECK_EQ(field_at(report.payload, 28, 4), s.peer_psn(5));
  CHECK_EQ(s.landing.word(16), 0);
  s.in({s.small_write(4), s.small_write(1)});
  CHECK_EQ(s.take_all().at(0).psn, 5);
  CHECK(s.landing.holds(40, chunk(5, 8)));
}

TEST(a_responder_reports_the_reads_and_atomics_that_it_holds) {
  SackScript s;
  s.agree_as_responder();
  s.in({s.part(1, 4, kPart), fetch_add(5, s.landing.remote(), 1), read(7, s.source.remote(), 8)});
  const Packet report = s.take_all().at(0);
  CHECK_EQ(field_at(report.payload, 0, 2), 0x0102);
  CHECK_EQ(field_at(report.payload, 24, 4), 4U << 24 | s.peer_psn(1));
  CHECK_EQ(field_at(report.payload, 28, 4), s.peer_psn(7));
}

/// A WRITE with PSN 16 is lost, and the peer holds a READ of 17 and 18 and an atomic behind it.
/// Only the WRITE is sent again.
void lose_write_before_read_and_atomic(SackScript& s) {
  s.agree_as_requester();
  s.post_write(1, 8);
  s.post_read(2, 2 * kMtu);
  s.post_fetch_add(3);
  CHECK_EQ(s.sent_within(100us).size(), 3);
  s.in(s.report(15, {{17, 3}}));
  s.world.run_for(50us);
  s.out(far_write(16));
  s.quiet(50us);
}

TEST(reads_and_atomics_that_are_reported_as_held_are_not_sent_again) {
  SackScript s;
  lose_write_before_read_and_atomic(s);
  s.in(responses(17, 2));
  s.in(atomic_ack(19, 0));
  for (const uint64_t id : {1, 2, 3}) s.completes(id);
  CHECK_EQ(s.counter("retransmitted_packets"), 1);
}

TEST(a_lost_response_to_a_held_read_is_asked_for_again) {
  SackScript s;
  lose_write_before_read_and_atomic(s);
  s.in({responses(17, 2).front(), atomic_ack(19, 0)});
  s.completes(1);
  // A copy of the old report changes nothing.
  s.in(s.report(15, {{17, 3}}));
  const std::vector<Packet> again = s.sent_within(50us);
  CHECK_EQ(again.size(), 1);
  CHECK_EQ(again[0].psn, 18);
  s.in(responses(17, 2, 1));
  for (const uint64_t id : {2, 3}) s.completes(id);
}

TEST(a_probe_finds_the_lost_response_to_a_held_atomic_at_the_tail) {
  SackScript s;
  lose_write_before_read_and_atomic(s);
  s.in(responses(17, 2));
  for (const uint64_t id : {1, 2}) s.completes(id);
  const Packet probe = s.sent_within(400us).at(0);
  s.in(s.report(19, {}, field_at(probe.payload, 16, 8)));
  CHECK_EQ(s.sent_within(100us).at(0).psn, 19);
  s.in(atomic_ack(19, 0));
  s.completes(3);
}

TEST(a_read_that_was_reported_and_then_let_go_is_sent_again) {
  SackScript s;
  lose_write_before_read_and_atomic(s);
  s.in(ack(16));
  s.completes(1);
  CHECK_EQ(s.sent_within(50us).at(0).psn, 17);
}

TEST(a_requester_resends_only_the_holes_and_then_a_lost_resend) {
  SackScript s;
  s.agree_as_requester();
  s.post_write(1, 12 * kMtu);
  const auto message = write_packets(16, far(), 12);
  s.sent_within(100us);
  s.in(s.report(17, {{19, 3}, {23, 5}}));
  s.world.run_for(20us);
  s.out({message[2].ask(), message[6].ask()});
  s.quiet(80us);
  s.in(s.report(21, {{23, 5}}));
  const Packet probe = s.sent_within(160us).at(0);
  s.in(s.report(21, {{23, 5}}, field_at(probe.payload, 16, 8)));
  s.world.run_for(20us);
  s.out(message[6].ask());
  s.in(ack(27));
  s.completes(1);
  CHECK_EQ(s.counter("retransmitted_packets"), 3);
}

TEST(a_peer_that_pauses_gets_probes_and_no_resends) {
  SackScript s;
  s.agree_as_requester();
  s.post_write(1, 12 * kMtu);
  s.sent_within(100us);
  const std::vector<Packet> probes = s.sent_within(10ms);
  CHECK(!probes.empty());
  s.in(ack(27));
  s.completes(1);
  CHECK_EQ(s.counter("retransmitted_packets"), 0);
}

TEST(a_packet_that_was_reported_and_then_let_go_is_sent_again) {
  SackScript s;
  s.agree_as_requester();
  s.post_write(1, 4 * kMtu);
  s.sent_within(100us);
  s.in({s.report(15, {{17, 3}}), ack(16)});
  s.world.run_for(20us);
  s.out(write_packets(16, far(), 4, 1));
}

TEST(a_packet_that_never_arrives_fails_the_qp_though_those_behind_it_are_reported) {
  SackScript s;
  s.agree_as_requester();
  s.post_write(1, kMtu + 8);
  for (int i = 0; i < 100 && s.qp_state() == IBV_QPS_RTS; ++i) {
    s.sent_within(kTimeout / 4);
    s.in(s.report(15, {{17, 1}}));
  }
  s.take_all();
  s.completes(1, IBV_WC_RETRY_EXC_ERR);
}

TEST(a_read_whose_first_response_never_arrives_fails_the_qp_though_the_last_does) {
  SackScript s;
  s.post_read(1, 2 * kMtu);
  for (int i = 0; i < 100 && s.qp_state() == IBV_QPS_RTS; ++i) {
    s.sent_within(kTimeout / 4);
    s.in(responses(0, 2).back());
  }
  s.take_all();
  s.completes(1, IBV_WC_RETRY_EXC_ERR);
}

TEST(a_response_that_comes_before_the_ack_of_reported_packets_causes_no_resend) {
  SackScript s;
  s.agree_as_requester();
  s.post_read(1, 2 * kMtu);
  s.post_write(2, 4 * kMtu);
  s.sent_within(100us);
  s.in(s.report(15, {{18, 4}}));
  CHECK_EQ(s.sent_within(40us).size(), 1);
  s.in(responses(16, 2));
  s.completes(1);
  // The ACK is lost, and a probe draws another.
  CHECK(s.sent_within(1ms).at(0).is_response());
  s.in(ack(21));
  s.completes(2);
  CHECK_EQ(s.counter("retransmitted_packets"), 1);
}

TEST(a_probe_is_echoed_at_once_or_never) {
  SackScript s;
  s.agree_as_responder();
  const Packet probe = ack(0).with(&Packet::payload, s.extension(2, {}, 78));
  s.in({probe, read(0, s.source.remote(), 8)});
  CHECK_EQ(field_at(s.take_all().at(1).payload, 16, 8), 78);

  // An RNR NAK answers a probe that comes just before or just after the SEND.
  for (const int32_t psn : {1, 2}) {
    const Packet message = send(kOnly, psn, bytes(5)).ask();
    s.in(psn == 1 ? std::vector{probe, message} : std::vector{message, probe});
    CHECK_EQ(s.take_all().size(), 1);
    s.post_receive(psn);
    s.in(message);
    s.completes(psn);
    const Data report = s.take_all().at(0).payload;
    CHECK_EQ(report.empty() ? 0 : field_at(report, 16, 8), 0);
  }
}

TEST(forged_stale_and_malformed_reports_are_counted_and_dropped) {
  SackScript s;
  s.agree_as_requester();
  s.post_write(1, 4 * kMtu);
  s.sent_within(50us);
  const Packet good = s.report(19, {});
  const auto changed = [&](size_t offset, uint8_t mask) {
    Packet packet = good;
    packet.payload.at(offset) ^= mask;
    return packet;
  };
  const std::vector<Packet> bad = {changed(0, 4),
                                   changed(0, 1),
                                   changed(1, 1),
                                   changed(4, 1),
                                   good.with(&Packet::payload, bytes(8)),
                                   good.credits(kSequence),
                                   s.report(20, {}),
                                   s.report(16, {{18, 3}}),
                                   s.report(17, {{17, 1}}),
                                   s.report(19, {}, INT64_MAX)};
  s.in(bad);
  CHECK_EQ(s.counter("rx_sack_errors"), bad.size());
  s.in(s.report(3, {{5, 2}}));
  CHECK_EQ(s.counter("rx_unexpected_response"), 1);
  s.no_completion();
  s.in(good);
  s.completes(1);
}

/// Ends a round with a WRITE of PSN `psn`. Returns how many of the next 8 packets leave in 100 us.
size_t packets_after_a_round(SackScript& s, int32_t psn) {
  s.post_write(1, kMtu);
  s.sent_within(100us);
  s.in(ack(psn));
  s.completes(1);
  s.post_write(2, 8 * kMtu);
  const size_t sent = s.sent_within(100us).size();
  s.sent_within(400us);
  s.in(ack(psn + 8));
  s.completes(2);
  return sent;
}

TEST(a_share_paces_the_requester_until_it_is_no_longer_repeated) {
  SackScript s;
  s.agree_as_requester();
  s.in(s.share(50us));
  CHECK_EQ(s.counter("fair_shares_received"), 1);
  CHECK(packets_after_a_round(s, 16) < 8);
  s.quiet(20ms);
  CHECK_EQ(packets_after_a_round(s, 25), 8);
}

TEST(a_share_that_a_later_one_has_overtaken_is_dropped) {
  SackScript s;
  s.agree_as_requester();
  s.in(s.share(0us, 78));
  s.in(s.share(50us, 77));
  CHECK_EQ(s.counter("rx_unexpected_response"), 1);
  CHECK_EQ(packets_after_a_round(s, 16), 8);
}

TEST(a_share_with_a_wrong_nonce_is_dropped) {
  SackScript s;
  s.agree_as_requester();
  Packet forged = s.share(50us);
  forged.payload.at(4) ^= 1;
  s.in(forged);
  CHECK_EQ(s.counter("rx_sack_errors"), 1);
  CHECK_EQ(packets_after_a_round(s, 16), 8);
}

TEST(a_report_that_repeats_an_echo_or_echoes_no_probe_is_stale) {
  SackScript s;
  s.agree_as_requester();
  s.post_write(1, 4 * kMtu);
  const uint64_t probed_at = field_at(s.sent_within(2ms).back().payload, 16, 8);
  s.in(s.report(19, {}, 1));
  CHECK_EQ(s.counter("rx_unexpected_response"), 1);
  s.in(s.report(16, {}, probed_at));
  CHECK_EQ(s.counter("rx_unexpected_response"), 1);
  s.in({s.report(19, {}, probed_at), s.report(19, {}, probed_at - 1)});
  CHECK_EQ(s.counter("rx_unexpected_response"), 3);
  s.no_completion();
}

TEST(an_unordered_part_is_answered_past_a_hole_and_an_ordered_one_waits) {
  SackScript s;
  s.agree_as_responder();
  s.in(s.part(4, 2, kPart));
  CHECK_EQ(field_at(s.take_all().at(0).payload, 24, 4), 1U << 24 | s.peer_psn(4));
  s.in(s.part(2, 2, kPart | kUnordered));
  s.out(responses(0, 4, 2));
  s.in(s.part(0, 2, kPart));
  s.out(responses(0, 2));
  s.out(responses(0, 6, 4));
  s.in(s.part(1, 32, kPart));
  s.out(responses(0, 6, 1));
}

TEST(a_part_that_was_answered_ahead_is_remembered_however_long_the_hole_lasts) {
  SackScript s;
  s.agree_as_responder();
  s.in(s.part(2, 2, kPart | kUnordered));
  s.out(responses(0, 4, 2));
  s.quiet(2s);
  s.in(s.part(0, 2, kPart));
  s.out(responses(0, 2));
  CHECK_EQ(test::status_of(s.qp).expected_psn, s.peer_psn(4));
}

/// One of a row of parts of 8 KiB.
Packet long_part(const SackScript& s, int32_t index, Duration spacing) {
  return as_part(read(32 * index, s.source.remote(), 32 * kMtu), kPart, spacing);
}

/// The parts come during a pause of 1 ms. Returns how many are answered at once.
size_t pile_up_parts(SackScript& s, int32_t count, Duration spacing) {
  std::vector<Packet> parts(count);
  for (int32_t i = 0; i < count; ++i) parts[i] = long_part(s, i, spacing);
  s.quiet(1ms);
  s.in(parts);
  return s.sent_within(spacing / 2).size() / 32;
}

TEST(parts_that_have_piled_up_are_answered_at_their_spacing) {
  SackScript s;
  s.agree_as_responder();
  CHECK_EQ(pile_up_parts(s, 16, 200us), 13);
  for (uint32_t waited_us = 200; waited_us <= 600; waited_us += 200) {
    const std::vector<Packet> answer = s.sent_within(200us);
    CHECK_EQ(answer.size(), 32);
    CHECK_EQ(answer.front().extension_bits, kHostDelay);
    CHECK(answer.front().msn >= 1000 + waited_us);
    CHECK(answer.front().msn < 1100 + waited_us);
  }
}

TEST(a_lone_part_is_told_of_a_nap_but_not_of_a_sleep_that_it_has_ended) {
  for (const bool naps : {false, true}) {
    SackScript s;
    s.agree_as_responder();
    if (naps) s.host.pause(1ms);
    s.quiet(900us);
    s.in(s.part(0, 2, kPart, 10us));
    const Packet first = s.sent_within(200us).at(0);
    CHECK_EQ(first.extension_bits, naps ? kHostDelay : 0);
    CHECK_EQ(first.msn >= 1000, naps);
  }
}

TEST(an_ack_does_not_wait_with_a_part_that_follows_its_message) {
  SackScript s;
  s.agree_as_responder();
  s.post_receive(1);
  // The spacing of the last of these holds up the next part.
  CHECK_EQ(pile_up_parts(s, 13, 200us), 13);
  s.in({send(kOnly, 13 * 32, bytes(8)), long_part(s, 13, 200us).with(&Packet::psn, 13 * 32 + 1)});
  s.out(ack(13 * 32));
  s.quiet();
  s.completes(1);
  CHECK(s.sent_within(1ms).size() >= 32);
}

TEST(a_second_pause_delays_the_parts_that_wait_and_does_not_release_them_together) {
  SackScript s;
  s.agree_as_responder();
  CHECK_EQ(pile_up_parts(s, 32, 200us), 13);
  s.host.pause(10ms);
  CHECK_EQ(s.sent_within(10ms + 100us).size(), 13 * 32);
  CHECK_EQ(s.sent_within(6 * 200us).size(), 6 * 32);
}

TEST(a_host_that_sleeps_through_every_departure_gives_up_pacing) {
  SackScript s;
  s.agree_as_responder();
  CHECK_EQ(pile_up_parts(s, 32, 200us), 13);
  s.host.pause(4ms);
  CHECK_EQ(s.sent_within(4ms + 100us).size(), 13 * 32);
  s.host.pause(4ms);
  CHECK_EQ(s.sent_within(4ms + 100us).size(), 6 * 32);
  std::vector<Packet> more(32);
  for (int32_t i = 0; i < 32; ++i) more[i] = long_part(s, 32 + i, 200us);
  s.in(more);
  CHECK_EQ(s.sent_within(100us).size(), 32 * 32);
}

TEST(an_engine_rests_again_once_the_parts_have_stopped_coming) {
  SackScript s;
  s.agree_as_responder();
  pile_up_parts(s, 14, 200us);
  CHECK_EQ(s.sent_within(500us).size(), 32);
  CHECK(s.host.next_work() <= s.world.now());
  s.quiet(1ms);
  CHECK(s.host.next_work() > s.world.now());
}

TEST(no_spacing_holds_a_part_up_for_long) {
  SackScript s;
  s.agree_as_responder();
  CHECK_EQ(pile_up_parts(s, 16, 4s), 16);
}

TEST(a_part_without_its_spacing_is_invalid) {
  SackScript s;
  s.agree_as_responder();
  s.in(s.part(0, 2, kPart).with(&Packet::payload, Data{}));
  s.out(nak(0, kInvalidRequest));
}

/// The memory holds only `value` when `request` comes.
std::vector<Packet> answer_to(SackScript& s, uint8_t value, const Packet& request) {
  s.source.write(0, Data(8 * kMtu, value));
  s.in(request);
  return s.take_all();
}

Packet unaligned_part(const SackScript& s, int32_t psn, uint32_t count, uint8_t bits) {
  return as_part(read(psn, s.source.remote(psn * kMtu + 3), count * kMtu), bits);
}

TEST(a_response_to_a_part_carries_all_of_the_word_that_it_shares_with_the_next) {
  SackScript s;
  s.agree_as_responder();
  const std::vector<Packet> first = answer_to(s, 1, unaligned_part(s, 0, 2, kPart | kContinues));
  CHECK(first.at(0).payload == Data(kMtu + 5, 1));
  CHECK(first.at(1).payload == Data(kMtu + 5, 1));
  const std::vector<Packet> last = answer_to(s, 2, unaligned_part(s, 2, 2, kPart));
  CHECK(last.at(0).payload == Data(kMtu + 5, 2));
  CHECK(last.at(1).payload == Data(kMtu, 2));
}

TEST(an_overlap_ends_with_the_region) {
  SackScript s;
  s.agree_as_responder();
  const ibv_mr* region =
      test::must(uroce_reg_mr(s.host.pd, &s.source.bytes[1], kMtu + 2, IBV_ACCESS_REMOTE_READ));
  s.in(as_part(read(0, {s.source.address(1), region->rkey}, kMtu), kPart | kContinues));
  CHECK_EQ(s.take_all().at(0).payload.size(), kMtu + 2);
}

TEST(a_part_gets_the_shared_words_of_a_read_from_before_the_agreement) {
  SackScript s;
  answer_to(s, 1, read(0, s.source.remote(3), 3 * kMtu));
  s.agree_as_responder();
  Data expected(kMtu, 2);
  std::fill_n(expected.begin(), 5, 1);
  std::fill_n(expected.rbegin(), 3, 1);
  CHECK(answer_to(s, 2, unaligned_part(s, 1, 1, kPart | kContinues)).at(0).payload == expected);
}

TEST(a_part_that_is_longer_than_the_copy_of_its_read_is_answered_from_the_memory) {
  SackScript s;
  answer_to(s, 1, read(0, s.source.remote(), 8));
  answer_to(s, 1, read(1, s.source.remote(3), 2 * kMtu));
  s.agree_as_responder();
  const Packet part = as_part(read(0, s.source.remote(), kMtu), kPart);
  CHECK(answer_to(s, 2, part).at(0).payload == Data(kMtu, 2));
}

TEST(a_requester_places_an_overlap_in_place_of_the_start_of_the_next_response) {
  for (const uint32_t tail : {2U, 5U, 6U, kMtu}) {
    SackScript s;
    s.agree_as_requester();
    s.post_read(1, 2 * kMtu + tail);
    s.take_all();
    s.in({response(kFirst, 16, Data(kMtu + 5, 1)), response(kLast, 18, Data(tail, 3)),
          response(kMiddle, 17, Data(kMtu + 5, 2))});
    s.completes(1);
    Data expected(kMtu + 5, 1);
    expected.resize(2 * kMtu + 5, 2);
    expected.resize(2 * kMtu + tail, 3);
    expected.resize(4 * kMtu, 0);
    CHECK(s.landing.holds(0, expected));
  }
}

TEST(an_overlap_is_a_bad_response_if_too_long_or_at_the_end_or_not_agreed) {
  const auto check_fails = [](bool agrees, uint32_t first_size, uint32_t last_size) {
    SackScript s;
    agrees ? s.agree_as_requester() : s.send_enough_to_offer();
    s.post_read(1, 2 * kMtu);
    s.take_all();
    s.in({response(kFirst, 16, bytes(first_size)), response(kLast, 17, bytes(last_size))});
    s.completes(1, IBV_WC_BAD_RESP_ERR);
  };
  check_fails(true, kMtu + 8, kMtu);
  check_fails(true, kMtu, kMtu + 1);
  check_fails(false, kMtu + 1, kMtu);
}

TEST(until_the_agreement_an_unaligned_read_waits_for_a_read_of_one_packet) {
  SackScript s;
  s.post_read(1, 8);
  s.post({2, IBV_WR_RDMA_READ, {s.landing.sge(0, 2 * kMtu)}, far(3)});
  s.out(read(0, far(), 8));
  s.quiet(50us);
  s.in(response(kOnly, 0, bytes(8)));
  s.completes(1);
  s.out(read(1, far(3), 2 * kMtu));
}

TEST(the_msn_counts_a_read_once_however_its_parts_come) {
  SackScript s;
  s.agree_as_responder();
  const auto msn_after = [&](const Packet& part) {
    s.in(part);
    s.sent_within(50us);
    return test::status_of(s.qp).msn;
  };
  CHECK_EQ(msn_after(s.part(0, 2, kPart | kContinues)), 0);
  CHECK_EQ(msn_after(s.part(2, 2, kPart)), 1);
  CHECK_EQ(msn_after(s.part(2, 2, kPart)), 1);
  CHECK_EQ(msn_after(s.part(6, 2, kPart | kUnordered)), 2);
  CHECK_EQ(msn_after(s.part(5, 3, kPart | kUnordered)), 2);
  CHECK_EQ(msn_after(s.part(4, 4, kPart)), 2);
}

TEST(a_part_needs_a_good_key_whatever_its_psn) {
  SackScript s;
  s.agree_as_responder();
  s.in(s.part(0, 2, kPart));
  s.out(responses(0, 2));
  s.in(s.part(0, 2, kPart).with(&Packet::key, far().key));
  s.out(nak(0, kRemoteAccess));
  s.in(s.part(4, 2, kPart | kUnordered).with(&Packet::key, far().key));
  CHECK_EQ(field_at(s.take_all().at(0).payload, 24, 4), 1U << 24 | s.peer_psn(4));
  s.in(s.part(2, 33, kPart));
  s.out(nak(2, kInvalidRequest));
}

TEST(a_standard_responder_is_asked_for_a_long_read_in_parts_within_its_resources) {
  Script s({.max_rd_atomic = 2}, {}, Manner::adaptive);
  s.post_read(1, 200 * kMtu);
  std::deque<Packet> asked;
  int32_t next = 0;
  int parts = 0;
  for (int32_t answered = 0; answered < 200; ++parts) {
    s.world.run_for(20us);
    for (const Packet& request : s.take_all()) {
      CHECK_EQ(request.psn, next);
      CHECK_EQ(request.extension_bits, 0);
      next += static_cast<int32_t>(request.length / kMtu);
      asked.push_back(request);
    }
    CHECK(asked.size() <= 2);
    const uint32_t from = answered;
    answered += static_cast<int32_t>(asked.at(0).length / kMtu);
    asked.pop_front();
    s.in(responses(0, answered, from));
  }
  CHECK(parts > 1);
  s.completes(1);
  CHECK(s.landing.holds(0, bytes(200 * kMtu)));
}

// These are in virtual time, so they give the same figures on any machine.

/// The bytes under a heading of the manual's example. Those that differ between runs are empty.
std::vector<std::optional<uint8_t>> example_of(std::string_view heading) {
  std::ifstream page(UROCE_DOCUMENTS "/sack.md");
  std::string line;
  while (std::getline(page, line) && !line.starts_with(heading)) continue;
  std::vector<std::optional<uint8_t>> example;
  while (std::getline(page, line) && line.starts_with("  ")) {
    const bool varies = line.ends_with('*');
    std::istringstream digits(line.substr(0, line.find("  ", 2)));
    for (unsigned byte = 0; digits >> std::hex >> byte;) {
      example.push_back(varies ? std::nullopt : std::optional<uint8_t>(byte));
    }
  }
  return example;
}

void check_example(std::string_view heading, const Script& s, Packet sent, uint32_t psn) {
  constexpr size_t kBthOffset = 42;
  constexpr size_t kOfferPadding = 204;
  sent.psn = static_cast<int32_t>(psn);
  const Frame frame = encode(s.last_envelope, sent);
  const Data actual(frame.begin() + kBthOffset, frame.end() - 4);
  std::vector<std::optional<uint8_t>> example = example_of(heading);
  if (sent.qp == 1U) example.resize(example.size() + kOfferPadding, 0);
  CHECK_EQ(example.size(), actual.size());
  for (size_t i = 0; i < actual.size(); ++i) {
    if (example[i].value_or(actual[i]) == actual[i]) continue;
    Where().fail(heading, ": byte ", i, " is ", +actual[i], ", not as in doc/sack.md");
  }
}

TEST(the_example_in_the_manual_is_what_a_device_sends) {
  SackScript s({}, {.device = {.flags = UROCE_DEVICE_PREDICTABLE_IDS}});
  s.agree_as_requester();
  check_example("Offer", s, s.management.at(0), s.management.at(0).psn);

  s.in({s.small_write(0), s.small_write(2), s.small_write(3), s.small_write(5)});
  const Packet report = s.take_all().at(0);
  check_example("Report", s, report, Script::peer_psn(report.psn));

  s.post_read(1, 4 * kMtu);
  const Packet part = s.sent_within(50us).at(0);
  check_example("Part", s, part, Script::our_psn(part.psn));
}

TEST(an_xrc_part_names_its_srq) {
  SackScript s({.type = IBV_QPT_XRC_SEND}, {});
  s.agree_as_requester();
  s.post({.opcode = IBV_WR_RDMA_READ,
          .sges = {s.landing.sge(0, 4 * kMtu)},
          .remote = far(),
          .srq_num = 0x123456});
  const Packet part = s.sent_within(50us).at(0);
  CHECK_EQ(part.transport.value(), 0xA0);
  CHECK_EQ(part.extension_bits & kPart, kPart);
  CHECK_EQ(part.srq, 0x123456);
}

TEST(an_xrc_responder_reports_and_checks_the_srq_of_each_part) {
  SackScript s({.type = IBV_QPT_XRC_RECV}, {});
  const uint32_t srq = test::number_of(s.host.create_xrc_srq());
  s.agree_as_responder();
  s.in(s.part(0, 1, kPart | kContinues).with(&Packet::srq, srq));
  CHECK(s.take_all().at(0).payload == chunk(0));
  s.in(s.small_write(2).with(&Packet::srq, srq));
  const Packet report = s.take_all().at(0);
  CHECK_EQ(report.transport.value(), 0xA0);
  CHECK_EQ(field_at(report.payload, 24, 4), s.peer_psn(2));
  s.in(s.part(1, 1, kPart).with(&Packet::srq, srq + 1));
  s.out(nak(1, kInvalidRequest));
}

TEST(a_long_lossy_path_with_a_shallow_queue_is_filled) {
  for (const ibv_wr_opcode opcode : {IBV_WR_RDMA_WRITE, IBV_WR_RDMA_READ}) {
    const test::LoadResult result = run(test::Load{.opcode = opcode,
                                                   .message_size = 256 * 1024,
                                                   .depth = 64,
                                                   .round_trip = 1ms,
                                                   .faults = {.loss = 0.05},
                                                   .queue_bytes = 200'000,
                                                   .receiver_megabits = 10'000,
                                                   .warm_up = 30ms,
                                                   .duration = 40ms});
    CHECK(result.share >= 0.85);
  }
}

TEST(reads_from_a_responder_that_pauses_fill_a_path_with_a_shallow_queue) {
  const test::LoadResult result = run(test::Load{.opcode = IBV_WR_RDMA_READ,
                                                 .mtu = IBV_MTU_1024,
                                                 .message_size = 160 * 1024,
                                                 .depth = 128,
                                                 .round_trip = 350us,
                                                 .queue_bytes = 200'000,
                                                 .receiver_megabits = 25'000,
                                                 .pause = 500us,
                                                 .pause_period = 2ms,
                                                 .warm_up = 10ms,
                                                 .duration = 20ms});
  CHECK(result.share >= 0.85 * 0.75);
}

TEST(reads_from_a_responder_that_naps_when_idle_fill_the_path) {
  for (const ibv_mtu mtu : {IBV_MTU_1024, IBV_MTU_4096}) {
    for (const Duration nap : {300us, 600us, 800us, 1000us}) {
      const test::Note note("MTU ", mtu, ", naps of ", nap.count(), " ns");
      const test::LoadResult result = run(test::Load{.opcode = IBV_WR_RDMA_READ,
                                                     .mtu = mtu,
                                                     .depth = 128,
                                                     .queue_bytes = 200'000,
                                                     .receiver_megabits = 10'000,
                                                     .pause = nap,
                                                     .warm_up = 30ms,
                                                     .duration = 20ms});
      CHECK(result.share >= 0.85);
    }
  }
}

TEST(pauses_leave_request_and_reply_as_fast_as_before) {
  CHECK(test::speed_after_pauses({.pause = 500us}) >= 0.9);
}

}  // namespace
}  // namespace uroce::packets
