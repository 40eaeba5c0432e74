// The UDP port on loopback, in a network namespace of the test's own. test/udp checks what the
// kernel really sends, and the tools.
#include <net/if.h>
#include <poll.h>
#include <sched.h>
#include <sys/ioctl.h>

#include "pmd/udp/receive_socket.h"
#include "pmd/udp/steering_program.h"
#include "pmd/udp/udp_port.h"
#include "roce/base/random.h"
#include "roce/wire/packet.h"
#include "test/unit/pmd/frames.h"

namespace uroce::udp {
namespace {

using namespace std::chrono_literals;
using pmd::check_refused;
using pmd::Frames;
using pmd::Octets;

constexpr size_t kIp = sizeof(wire::Ethernet);
constexpr size_t kSegment = kIp + sizeof(wire::Ipv4) + sizeof(wire::Udp);
constexpr const char* kNear = "127.0.0.2";
constexpr const char* kFar = "127.0.0.3";

void enter_new_namespace() {
  if (unshare(CLONE_NEWNET) != 0) test::skip("network namespaces need root");
  ifreq request{{"lo"}};
  request.ifr_flags = IFF_UP;
  CHECK_EQ(ioctl(open_udp_socket(AF_INET).get(), SIOCSIFFLAGS, &request), 0);
}

Options at(const char* name) {
  return {.name = name, .log = [](std::string_view) {}};
}

uint64_t counter(const UdpPort& port, std::string_view name) {
  std::vector<pmd::NamedCount> counts;
  port.append_counters(counts);
  const auto found = std::ranges::find(counts, name, &pmd::NamedCount::name);
  CHECK(found != counts.end());
  return found->value;
}

uint32_t icrc_of(const Octets& frame) {
  return wire::icrc(Bytes(frame).subspan(kIp, frame.size() - kIp - wire::kIcrcSize));
}

/// A sealed RC SEND, as an engine builds it.
Octets send_frame(size_t payload_size, Random& random, uint32_t qp = 5, const char* to = kFar) {
  const size_t size = sizeof(wire::Bth) + payload_size + wire::kIcrcSize;
  Octets frame(kSegment + size);
  std::ranges::generate(frame, [&random] { return static_cast<uint8_t>(random.next()); });
  const auto udp_length = static_cast<uint16_t>(sizeof(wire::Udp) + size);
  uint8_t* next = store(frame.data(), wire::Ethernet{.type = wire::kEtherTypeIpv4});
  next = store(next, wire::Ipv4{.traffic_class = 0x6A,
                                .total_length = static_cast<uint16_t>(20 + udp_length),
                                .hop_limit = 33,
                                .protocol = wire::kProtocolUdp,
                                .source = pmd::ip(kNear).v4(),
                                .destination = pmd::ip(to).v4()});
  next = store(next, wire::Udp{static_cast<uint16_t>(0xC000 + qp), wire::kRocePort, udp_length});
  store(next, wire::Bth{.opcode = 4, .congestion_and_qp = qp});
  store(&frame[frame.size() - wire::kIcrcSize], icrc_of(frame));
  return frame;
}

void send(UdpPort& port, const Frames& frames) {
  CHECK_EQ(pmd::offer(port.link(), frames, port.now()), frames.size());
  port.link().receive(port.now());
}

/// Polls until `done`, and returns the frames that came meanwhile.
Frames poll_until(UdpPort& port, const auto& done) {
  Frames frames;
  for (const Time end = port.now() + 20s; !done(frames);) {
    CHECK(port.now() < end);
    for (const wire::RxFrame& frame : port.link().receive(port.now())) {
      frames.emplace_back(frame.data, frame.data + frame.size);
    }
  }
  return frames;
}

Frames receive(UdpPort& port, size_t count) {
  return poll_until(port, [count](const Frames& frames) { return frames.size() >= count; });
}

Frames await_count(UdpPort& port, std::string_view name, uint64_t count) {
  return poll_until(port, [&](const Frames&) { return counter(port, name) >= count; });
}

Octets transport_of(const Octets& frame) { return {frame.begin() + kSegment, frame.end() - 4}; }

void send_datagram(const char* to, size_t size) {
  const sockaddr_storage address = Endpoint(to).socket_address(pmd::ip(to), wire::kRocePort);
  CHECK_EQ(sendto(open_udp_socket(AF_INET).get(), Octets(size).data(), size, 0,
                  as_sockaddr(address), sizeof address),
           size);
}

bool is_readable(int fd, std::chrono::milliseconds wait) {
  pollfd waiting{fd, POLLIN};
  return poll(&waiting, 1, static_cast<int>(wait.count())) == 1;
}

TEST(an_icrc_changes_with_the_identification_and_the_port_as_predicted_at_every_size) {
  Random random(1);
  SegmentIdChanges cached;
  for (size_t payload = 0; kSegment + 16 + payload <= kIp + kMaxMtu; payload += 4) {
    const test::Note note("payload ", payload);
    Octets frame = send_frame(payload, random);
    const size_t size = frame.size() - kIp;
    const uint32_t plain = icrc_of(frame);
    const auto id = static_cast<uint16_t>(random.next());
    store(&frame[kIp + 4], Be16(id));
    CHECK_EQ(icrc_of(frame) ^ plain, icrc_change(id, 4, size));
    CHECK_EQ(Syndrome(icrc_of(frame) ^ plain, size).id(), std::optional(id));
    store(&frame[kIp + 4], Be16(id % kMaxSegments));
    CHECK_EQ(icrc_of(frame) ^ plain, cached.of(id % kMaxSegments, size));
    store(&frame[kIp + 4], Be16(0));
    store(&frame[kIp + 20], Be16(load<Be16>(&frame[kIp + 20]) ^ id));
    CHECK_EQ(icrc_of(frame) ^ plain, icrc_change(id, 20, size));
  }
}

TEST(solving_for_the_identification_still_catches_all_but_one_damaged_packet_in_65536) {
  Random random(2);
  const Octets good = send_frame(256, random);
  int missed = 0;
  for (int round = 0; round < 200'000; ++round) {
    Octets frame = good;
    store(&frame[kSegment + 12 + random.below(248)], random.next());
    missed += Syndrome(icrc_of(frame) ^ icrc_of(good), frame.size() - kIp).id() ? 1 : 0;
  }
  // 3 are expected.
  CHECK(missed <= 12);
}

TEST(bursts_of_any_sizes_and_flows_arrive_whole_and_in_order) {
  constexpr std::array<size_t, 6> kSizes{0, 64, 496, 1024, 1040, 4096};
  for (const bool offload : {true, false}) {
    enter_new_namespace();
    Options options = at(kNear);
    options.offload = offload;
    UdpPort near(options);
    UdpPort far(at(kFar));
    Random random(3);
    size_t total = 0;
    size_t size = 0;
    uint32_t qp = 2;
    for (int burst = 0; burst < 200; ++burst) {
      const test::Note note("offload ", offload, ", burst ", burst);
      Frames sent(1 + random.below(wire::kBurstSize));
      for (Octets& frame : sent) {
        if (random.chance(0.2)) size = kSizes[random.below(kSizes.size())];
        if (random.chance(0.1)) qp = 2 + random.below(20);
        frame = send_frame(size, random, qp);
      }
      send(near, sent);
      const Frames received = receive(far, sent.size());
      CHECK_EQ(received.size(), sent.size());
      for (size_t i = 0; i < sent.size(); ++i) {
        wire::Packet packet;
        CHECK_EQ(wire::parse(received[i], packet), wire::Verdict::good);
        CHECK_EQ(load<uint32_t>(&received[i][received[i].size() - 4]), icrc_of(received[i]));
        CHECK_EQ(transport_of(received[i]), transport_of(sent[i]));
        CHECK_EQ(packet.source(), pmd::ip(kNear));
        CHECK_EQ(packet.traffic_class(), 0x6A);
        CHECK_EQ(load<wire::Ipv4>(packet.ip).hop_limit, 33);
        CHECK_EQ(wire::checksum_finish(wire::checksum_add(0, packet.ip_header())), 0);
      }
      total += sent.size();
    }
    CHECK_EQ(counter(near, "udp_tx_datagrams") < total / 2, offload);
    CHECK_EQ(counter(far, "udp_rx_id_solved"), 0);
  }
}

TEST(a_damaged_packet_keeps_its_bad_icrc_and_is_not_taken_for_nat) {
  enter_new_namespace();
  UdpPort near(at(kNear));
  UdpPort far(at(kFar));
  Random random(4);
  Frames sent(8);
  for (size_t i = 0; i < sent.size(); ++i) {
    sent[i] = send_frame(64, random);
    if (i % 2 == 1) sent[i][kSegment + 20 + i] ^= 1;
  }
  send(near, sent);
  for (size_t i = 0; const Octets& frame : receive(far, sent.size())) {
    CHECK_EQ(wire::icrc_matches(Bytes(frame).subspan(kIp)), i++ % 2 == 0);
  }
  CHECK_EQ(counter(far, "udp_rx_nat"), 0);
}

TEST(datagrams_that_cannot_be_roce_are_counted) {
  enter_new_namespace();
  UdpPort port(at("lo"));
  for (const size_t size : {0, 4, 15, 17, 4176, 65'504}) send_datagram("127.0.0.1", size);
  send_datagram(kFar, 64);
  CHECK(await_count(port, "rx_other_address", 1).empty());
  CHECK_EQ(counter(port, "rx_bad_header"), 4);
  CHECK_EQ(counter(port, "rx_oversize"), 2);
}

TEST(frames_that_a_socket_cannot_send_are_counted_and_hold_up_no_others) {
  enter_new_namespace();
  UdpPort near(at(kNear));
  UdpPort far(at(kFar));
  Random random(5);
  Frames sent(4, send_frame(64, random));
  sent[0].resize(kSegment + 4);
  sent[1][kIp + offsetof(wire::Ipv4, source)] = 10;
  sent[2][kIp + offsetof(wire::Ipv4, protocol)] = 6;
  send(near, sent);
  CHECK_EQ(receive(far, 1).size(), 1);
  CHECK_EQ(counter(near, "tx_discards"), 3);
}

TEST(a_closed_port_is_counted_and_costs_other_peers_no_packet) {
  enter_new_namespace();
  UdpPort near(at(kNear));
  UdpPort far(at(kFar));
  Random random(6);
  for (int round = 0; round < 10; ++round) {
    send(near, {send_frame(8, random, 5, "127.0.0.4"), send_frame(8, random)});
    CHECK_EQ(receive(far, 1).size(), 1);
  }
  await_count(near, "udp_port_unreachable", 10);
  CHECK_EQ(counter(near, "udp_tx_errors"), 0);
  CHECK(!is_readable(near.rest(near.now()).fd, 0ms));
}

TEST(a_full_receive_buffer_is_counted) {
  enter_new_namespace();
  Options small = at(kFar);
  small.buffer_size = 8192;
  UdpPort far(small);
  CHECK_EQ(far.network().status().receive_buffer, 8192);
  for (int i = 0; i < 20; ++i) send_datagram(kFar, 4096);
  await_count(far, "udp_rx_buffer_drops", 10);
}

TEST(an_idle_port_has_no_timer_and_a_packet_wakes_it) {
  enter_new_namespace();
  UdpPort near(at(kNear));
  UdpPort far(at(kFar));
  Random random(7);
  const pmd::Rest rest = far.rest(far.now());
  CHECK(rest.until == kNever);
  CHECK(!is_readable(rest.fd, 0ms));
  send(near, {send_frame(8, random)});
  CHECK(is_readable(rest.fd, 20s));
  receive(far, 1);
  CHECK(!is_readable(far.rest(far.now()).fd, 0ms));
}

TEST(each_member_of_a_group_gets_one_copy_until_it_leaves) {
  enter_new_namespace();
  UdpPort near(at(kNear));
  UdpPort far(at(kFar));
  const IpAddress group = pmd::ip("239.1.2.3");
  Random random(8);
  const Octets to_group = send_frame(8, random, 0xFFFFFF, "239.1.2.3");
  for (UdpPort* port : {&near, &far, &far}) port->network().join(group, port->now());
  far.network().leave(group, far.now());
  CHECK_EQ(pmd::offer(near.link(), {to_group}, near.now()), 1);
  for (UdpPort* port : {&near, &far}) {
    wire::Packet packet;
    const Frames copies = receive(*port, 1);
    CHECK_EQ(wire::parse(copies[0], packet), wire::Verdict::good);
    CHECK_EQ(packet.destination(), group);
  }
  far.network().leave(group, far.now());
  send(near, {to_group, send_frame(12, random)});
  receive(far, 1);
  CHECK(!is_readable(far.rest(far.now()).fd, 0ms));
  CHECK_EQ(counter(far, "udp_rx_datagrams"), 2);
}

TEST(two_devices_never_share_a_port) {
  enter_new_namespace();
  const UdpPort first(at(kNear));
  for (const char* name : {kNear, "lo"}) {
    check_refused(EADDRINUSE, "shows who has it", [name] { const UdpPort second(at(name)); });
  }
}

TEST(the_steering_program_sends_each_qp_to_the_socket_of_its_block) {
  enter_new_namespace();
  UdpPort near(at(kNear));
  std::array<std::unique_ptr<UdpPort>, 3> group;
  for (auto& port : group) port = std::make_unique<UdpPort>(at(kFar), [] { return true; });
  const Permutation numbers(24, 4711);
  const std::vector<BlockRoute> routes{{0, 2}, {1, 0}, {2, 0}, {7, 1}, {8, 2}, {65'535, 0}};
  std::vector<sock_filter> program = steering_program(numbers, routes, 1);
  CHECK(set_socket_option(group[0]->sockets().socket().get(), SOL_SOCKET, SO_ATTACH_REUSEPORT_CBPF,
                          sock_fprog{static_cast<uint16_t>(program.size()), program.data()}));
  Random random(9);
  const auto check_steered = [&](uint32_t qp, uint32_t socket) {
    send(near, Frames(3, send_frame(64, random, qp)));
    for (const Octets& frame : receive(*group[socket], 3)) {
      CHECK_EQ(value_of(wire::peek_destination(frame)), qp);
    }
  };
  for (const auto [block, socket] : routes) {
    for (const uint32_t place : {0, 100, 255})
      check_steered(numbers.forward(block * 256 + place), socket);
  }
  check_steered(1, 1);
}

TEST(a_name_that_is_no_address_or_interface_of_this_host_is_refused) {
  enter_new_namespace();
  const auto opening = [](const char* name) { return [name] { const UdpPort port(at(name)); }; };
  for (const char* name : {"", "eth7", "127.0.0.1/8", "lo\n", "a-name-that-is-far-too-long"}) {
    check_refused(ENODEV, "neither an interface nor", opening(name));
  }
  for (const char* name : {"0.0.0.0", "::", "239.1.1.1"}) {
    check_refused(EINVAL, "single host", opening(name));
  }
  check_refused(EADDRNOTAVAIL, "not an address of this host", opening("192.0.2.1"));
}

TEST(gids_0_and_1_both_work_and_devices_have_their_own_guids) {
  enter_new_namespace();
  UdpPort near(at(kNear));
  UdpPort far(at(kFar));
  CHECK(near.network().status().addresses == std::vector(2, pmd::ip(kNear)));
  CHECK(near.network().status().mac != far.network().status().mac);
}

}  // namespace
}  // namespace uroce::udp
