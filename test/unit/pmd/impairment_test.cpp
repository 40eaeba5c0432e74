#include <cmath>

#include "test/unit/pmd/virtual_host.h"

namespace uroce::pmd {
namespace {

constexpr size_t kFrames = 8000;

Octets numbered(size_t number) {
  static const Octets start = roce(kUs, kPeer);
  return start + be16(number);
}

size_t number_of(const Octets& frame) { return frame[frame.size() - 2] * 256 + frame.back(); }

// The port takes ever different parts of the bursts.
Frames send_through(VirtualHost& host, const Impairment& impairment) {
  host.link.impair(impairment);
  for (size_t next = 0, round = 0; next < kFrames; ++round) {
    host.adapter.room = round * 7 % (wire::kBurstSize + 1);
    Frames burst;
    for (size_t i = next; i < std::min(next + host.adapter.room, kFrames); ++i)
      burst.push_back(numbered(i));
    next += offer(host.link, burst, host.now);
    host.poll();
  }
  host.adapter.room = wire::kBurstSize;
  host.run(2ms);
  return host.take_sent();
}

bool is_about_a_tenth(uint64_t count) { return count > kFrames / 12 && count < kFrames / 8; }

}  // namespace

TEST(loss_drops_its_share_and_keeps_the_order) {
  VirtualHost host;
  const Frames sent = send_through(host, {.loss = 0.1});
  CHECK(is_about_a_tenth(host.counters.impair_lost));
  CHECK_EQ(sent.size(), kFrames - host.counters.impair_lost);
  CHECK(std::ranges::is_sorted(sent, {}, number_of));
}

TEST(duplication_sends_every_frame_and_some_twice) {
  VirtualHost host;
  Frames sent = send_through(host, {.duplication = 0.1});
  CHECK(is_about_a_tenth(host.counters.impair_duplicated));
  CHECK_EQ(std::ranges::unique(sent).size(), host.counters.impair_duplicated);
  CHECK_EQ(sent.size(), kFrames + host.counters.impair_duplicated);
}

TEST(reordering_loses_nothing) {
  VirtualHost host;
  Frames sent = send_through(host, {.reordering = 0.1});
  size_t late = 0;
  for (size_t i = 1; i < sent.size(); ++i)
    late += number_of(sent[i]) < number_of(sent[i - 1]) ? 1 : 0;
  CHECK(late > kFrames / 20);
  CHECK(host.counters.impair_reordered - late <= 1);
  std::ranges::sort(sent, {}, number_of);
  for (size_t i = 0; i < kFrames; ++i) CHECK_EQ(sent.at(i), numbered(i));
}

TEST(corruption_flips_one_bit) {
  VirtualHost host;
  const Frames sent = send_through(host, {.corruption = 0.1});
  uint64_t flips = 0;
  for (size_t i = 0; i < kFrames; ++i) {
    const Octets meant = numbered(i);
    for (size_t at = 0; at < meant.size(); ++at)
      flips += std::popcount<uint8_t>(meant[at] ^ sent.at(i)[at]);
  }
  CHECK(is_about_a_tenth(flips));
  CHECK_EQ(flips, host.counters.impair_corrupted);
}

TEST(a_corrupted_arp_frame_is_lost_as_on_a_real_wire) {
  VirtualHost host;
  host.link.impair({.corruption = 1});
  host.inject(arp(1, kPeer, {{}, kUs.address}, kBroadcastMac));
  CHECK(host.adapter.sent.empty());
}

TEST(a_seed_names_one_run_of_faults) {
  const auto run = [](uint64_t seed) {
    VirtualHost host;
    return send_through(host, {seed, 0.2, 0.9, 0.2, 0.2});
  };
  const Frames first = run(1);
  CHECK(first == run(1));
  CHECK(first != run(2));
}

TEST(a_held_frame_goes_out_alone_even_once_the_faults_have_ended) {
  VirtualHost host;
  host.link.impair({.reordering = 1});
  offer(host.link, {numbered(1)}, host.now);
  host.link.impair({});
  host.poll();
  CHECK(host.adapter.sent.empty());
  host.now += ImpairedLink::kLongestHold;
  host.poll();
  CHECK_EQ(host.only_sent(), numbered(1));
  offer(host.link, {numbered(2)}, host.now);
  CHECK_EQ(host.only_sent(), numbered(2));
}

TEST(a_rate_must_be_a_probability) {
  VirtualHost host;
  check_refused(EINVAL, "loss", [&] { host.link.impair({.loss = 1.5}); });
  check_refused(EINVAL, "duplication", [&] { host.link.impair({.duplication = -0.1}); });
  check_refused(EINVAL, "corruption", [&] { host.link.impair({.corruption = std::nan("")}); });
}

}  // namespace uroce::pmd
