// What parse() makes of frames that were changed on the way, or never were right.
#include "roce/wire/packet.h"

#include "roce/wire/icrc.h"
#include "test/unit/wire/captures.h"
#include "test/unit/wire/guarded.h"

namespace uroce::wire {
namespace {

using test::Frame;

constexpr size_t kIp = 14;
constexpr size_t kUdp = kIp + 20;
constexpr size_t kBth = kUdp + 8;
constexpr size_t kUdpOverIpv6 = kIp + 40;

/// A SEND Only of 16 bytes.
Frame captured_send(std::string_view family) {
  for (const test::CapturedFrame& frame : test::captured_frames()) {
    if (frame.file == text("rxe-cm-rping-", family, ".pcap") && frame.fields.at("opcode") == "4") {
      return frame.bytes;
    }
  }
  test::fail("the capture holds no SEND");
}

Verdict verdict_on(Bytes frame) {
  static test::Guarded memory;
  Packet packet;
  return parse(memory.at_end(frame), packet);
}

void reseal(Frame& frame) { seal(&frame[kIp], frame.size() - kIp - kIcrcSize); }

/// An IPv4 frame with true lengths and ICRC, and `size` bytes from the BTH to the ICRC.
Frame with_transport_size(Frame frame, size_t size) {
  frame.resize(kBth + size + kIcrcSize);
  store(&frame[kIp + 2], Be16(frame.size() - kIp));
  store(&frame[kUdp + 4], Be16(frame.size() - kUdp));
  if (size >= sizeof(Bth)) {
    const Bytes covered = Bytes(frame).subspan(kIp, frame.size() - kIp - kIcrcSize);
    store(&frame[kBth + size], icrc(covered));
  }
  return frame;
}

struct Change {
  const char* field;
  size_t offset;
  uint8_t flipped_bits;
  Verdict verdict;
};

enum class By : uint8_t { network, sender };

void check_changes(const Frame& original, By by, std::initializer_list<Change> changes) {
  for (const Change& change : changes) {
    const test::Note note(change.field);
    Frame frame = original;
    frame.at(change.offset) ^= change.flipped_bits;
    if (by == By::sender) reseal(frame);
    CHECK_EQ(verdict_on(frame), change.verdict);
  }
}

}  // namespace

TEST(ipv4_fields_changed_in_flight) {
  using enum Verdict;
  check_changes(captured_send("ipv4"), By::network,
                {
                    {"source MAC", 11, 0xFF, good},
                    {"DSCP", kIp + 1, 0xFC, good},
                    {"ECN", kIp + 1, 0x03, good},
                    {"TTL", kIp + 8, 0xFF, good},
                    {"IP checksum", kIp + 10, 0xFF, good},
                    {"UDP checksum", kUdp + 7, 0xFF, good},
                    {"FECN and BECN", kBth + 4, 0xC0, good},
                    {"IP id", kIp + 5, 0x01, bad_icrc},
                    {"don't fragment", kIp + 6, 0x40, bad_icrc},
                    {"source address", kIp + 15, 0x04, bad_icrc},
                    {"destination address", kIp + 19, 0x04, bad_icrc},
                    {"source port", kUdp + 1, 0x01, bad_icrc},
                    {"destination port", kUdp + 3, 0x01, not_roce},
                    {"PSN", kBth + 11, 0x01, bad_icrc},
                });
}

TEST(ipv6_fields_changed_in_flight) {
  using enum Verdict;
  check_changes(captured_send("ipv6"), By::network,
                {
                    {"traffic class", kIp, 0x0F, good},
                    {"ECN", kIp + 1, 0x30, good},
                    {"flow label", kIp + 3, 0xFF, good},
                    {"hop limit", kIp + 7, 0xFF, good},
                    {"UDP checksum", kUdpOverIpv6 + 6, 0xFF, good},
                    {"FECN and BECN", kUdpOverIpv6 + 12, 0xC0, good},
                    {"source address", kIp + 23, 0x04, bad_icrc},
                    {"destination address", kIp + 39, 0x04, bad_icrc},
                    {"source port", kUdpOverIpv6, 0x01, bad_icrc},
                    {"version", kIp, 0x20, malformed},
                    {"next header", kIp + 6, 0x11, not_roce},
                });
}

TEST(fields_that_a_sender_chose) {
  using enum Verdict;
  check_changes(captured_send("ipv4"), By::sender,
                {
                    {"IP id", kIp + 4, 0x5A, good},
                    {"don't fragment", kIp + 6, 0x40, good},
                    {"source port", kUdp, 0xC0, good},
                    {"MigReq", kBth + 1, 0x40, good},
                    {"reserved bits", kBth + 8, 0x7F, good},
                    {"EtherType", 13, 0x06, not_roce},
                    {"IP protocol", kIp + 9, 0x17, not_roce},
                    {"IP options", kIp, 0x03, malformed},
                    {"more fragments", kIp + 6, 0x20, malformed},
                    {"fragment offset", kIp + 7, 0x01, malformed},
                    {"IP length", kIp + 3, 0x04, malformed},
                    {"UDP length", kUdp + 5, 0x08, malformed},
                    {"transport version", kBth + 1, 0x01, bad_version},
                });
}

TEST(every_bit_after_the_congestion_marks_is_covered) {
  Frame frame = captured_send("ipv4");
  for (size_t bit = (kBth + 5) * 8; bit < frame.size() * 8; ++bit) {
    const test::Note note("bit ", bit);
    frame[bit / 8] ^= 1 << (bit % 8);
    CHECK_EQ(verdict_on(frame), Verdict::bad_icrc);
    frame[bit / 8] ^= 1 << (bit % 8);
  }
}

TEST(a_mapped_source_in_an_ipv6_header_is_refused) {
  Frame frame = captured_send("ipv6");
  store(&frame[kIp + 8], IpAddress::from_v4({192, 0, 2, 1}));
  reseal(frame);
  CHECK_EQ(verdict_on(frame), Verdict::malformed);
}

TEST(a_frame_cut_at_any_length_is_malformed) {
  for (const test::CapturedFrame& frame : test::captured_frames()) {
    const test::Note note(frame.file, ", PSN ", frame.fields.at("psn"));
    for (size_t size = 0; size < frame.bytes.size(); ++size) {
      CHECK_EQ(verdict_on(Bytes(frame.bytes).first(size)), Verdict::malformed);
    }
  }
}

TEST(an_ip_length_that_cuts_the_datagram_is_malformed) {
  for (const auto& [family, length_at] : {std::pair{"ipv4", kIp + 2}, {"ipv6", kIp + 4}}) {
    Frame frame = captured_send(family);
    for (uint16_t length = load<Be16>(&frame[length_at]); length-- > 0;) {
      const test::Note note(family, ", length ", length);
      store(&frame[length_at], Be16(length));
      CHECK_EQ(verdict_on(frame), Verdict::malformed);
    }
  }
}

TEST(a_vlan_tag_and_ethernet_padding_lie_outside_the_packet) {
  for (const char* family : {"ipv4", "ipv6"}) {
    Frame frame = captured_send(family);
    frame.insert(frame.begin() + 12, {0x81, 0x00, 0x60, 100});
    for (size_t size = 0; size < frame.size(); ++size) {
      CHECK_EQ(verdict_on(Bytes(frame).first(size)), Verdict::malformed);
    }
    frame.insert(frame.end(), {0xAA, 0xBB});
    Packet packet;
    CHECK_EQ(parse(frame, packet), Verdict::good);
    CHECK_EQ(packet.vlan, 0x6000 + 100);
    CHECK_EQ(packet.size(), 16);
  }
}

TEST(a_packet_is_good_only_with_room_for_its_headers_and_pad) {
  Frame model = captured_send("ipv4");
  for (int opcode = 0; opcode < 256; ++opcode) {
    for (size_t pad = 0; pad < 4; ++pad) {
      const test::Note note("opcode ", opcode, ", pad ", pad);
      model[kBth] = opcode;
      model[kBth + 1] = pad << 4;
      for (size_t size = 0; size <= 64; ++size) {
        const bool fits = size % 4 == 0 && size >= kOpcodes[opcode].size + pad;
        CHECK_EQ(verdict_on(with_transport_size(model, size)),
                 fits ? Verdict::good : Verdict::malformed);
      }
    }
  }
}

}  // namespace uroce::wire
