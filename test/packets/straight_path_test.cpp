// The frames of one burst skip the checks that the first of their flow passed. They must be judged
// as if each had come alone.
#include "roce/wire/icrc.h"
#include "test/packets/script.h"

namespace uroce::packets {
namespace {

/// All that can be seen of a responder after `frames`.
struct Seen {
  std::vector<uint8_t> memory;
  std::vector<uint64_t> counts;
  bool operator==(const Seen&) const = default;
};

template <class Spoil>
Seen outcome_of(uint8_t gid, bool in_one_burst, Spoil spoil) {
  Script s({.gid = gid});
  s.post_receive(1, 2 * kMtu, 4 * kMtu);
  std::vector<Packet> packets = write_packets(1, s.landing.remote(8), 2);
  packets.insert(packets.begin(), write_only(0, bytes(8), s.landing.remote()));
  std::ranges::copy(send_packets(3, 2), std::back_inserter(packets));
  std::vector<Frame> frames;
  spoil(s, packets, frames);
  for (Frame& frame : frames) {
    s.host.station.inject(std::move(frame));
    if (!in_one_burst) s.world.run_for(4us);
  }
  s.world.run_for(4us);
  s.take_all();
  const uroce_qp_status status = test::status_of(s.qp);
  Seen seen{s.landing.bytes, {status.expected_psn, status.msn, status.vendor_err}};
  while (const auto wc = s.host.poll())
    seen.counts.insert(seen.counts.end(), {wc->status, wc->byte_len});
  for (const char* name : {"rx_icrc_errors", "rx_malformed", "rx_not_roce", "rx_bad_version",
                           "rx_unknown_qp", "rx_wrong_source", "rx_pkey_violations",
                           "key_violations", "rx_bytes", "rx_rc_write_last_packets"}) {
    seen.counts.push_back(s.counter(name));
  }
  while (s.host.poll_event()) continue;
  return seen;
}

TEST(a_changed_header_has_the_same_effect_in_a_burst_as_alone) {
  for (const uint8_t gid : {test::kIpv4Gid, test::kIpv6Gid}) {
    const size_t ip_size = gid == test::kIpv4Gid ? 20 : 40;
    // The second frame has a RETH, and the fourth begins the SEND.
    for (const size_t victim : {1, 3}) {
      for (size_t at = 12; at < 14 + ip_size + 8 + 12 + 16; ++at) {
        const test::Note note("GID ", gid, ", frame ", victim, ", byte ", at);
        const auto spoil = [&](Script& s, const std::vector<Packet>& packets,
                               std::vector<Frame>& frames) {
          for (const Packet& packet : packets) frames.push_back(s.frame_of(packet));
          Frame& frame = frames[victim];
          frame[at] ^= at % 2 == 0 ? 0x10 : 0x01;
          wire::seal(&frame[14], frame.size() - 14 - 4);
        };
        // Where a changed address leads depends on where the buffer lies.
        if (victim == 1 && at >= 14 + ip_size + 20 && at < 14 + ip_size + 28) continue;
        CHECK(outcome_of(gid, true, spoil) == outcome_of(gid, false, spoil));
      }
    }
  }
}

TEST(a_bad_icrc_or_a_write_out_of_bounds_in_mid_burst_stops_it_there) {
  for (const bool corrupts : {true, false}) {
    Script s;
    const auto size = static_cast<uint32_t>(s.landing.bytes.size());
    for (int32_t psn = 0; psn < 4; ++psn) {
      const uint32_t offset = psn == 2 && !corrupts ? size - 7 : psn * 8;
      Frame frame = s.frame_of(write_only(psn, bytes(8), s.landing.remote(offset)));
      if (psn == 2 && corrupts) frame.back() ^= 1;
      s.host.station.inject(frame);
    }
    s.world.run_for(4us);
    s.out(nak(2, corrupts ? kSequence : kRemoteAccess));
    CHECK(s.landing.holds(8, bytes(8)));
    CHECK(s.landing.holds(16, Data(size - 16)));
  }
}

TEST(with_a_promise_to_poll_a_reply_goes_before_the_ack_and_the_ack_still_goes) {
  Script s({}, {.device = {.flags = UROCE_DEVICE_KEEPS_POLLING}});
  const auto take = [&s](int32_t psn) {
    s.post_receive(1);
    s.host.station.inject(s.frame_of(send(kOnly, psn, bytes(8))));
    CHECK(s.host.poll().has_value());
  };
  take(0);
  s.post_write(2, 8);
  s.out({ack(0), far_write(0)});
  take(1);
  s.post_write(3, 8);
  s.out({far_write(1), ack(1)});
}

}  // namespace
}  // namespace uroce::packets
