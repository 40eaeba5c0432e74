// Soft-RoCE's frames, read as tshark reads them.
#include "roce/wire/icrc.h"
#include "roce/wire/packet.h"
#include "test/support/check.h"
#include "test/unit/wire/captures.h"

namespace uroce::wire {
namespace {

/// Every number in the packet, under tshark's names.
std::map<std::string, uint64_t> numbers_in(const Packet& packet) {
  const Bth& bth = packet.bth;
  const OpcodeInfo& info = packet.info();
  std::map<std::string, uint64_t> found = {
      {"length", sizeof(Udp) + info.size + packet.size() + bth.pad() + kIcrcSize},
      {"opcode", bth.opcode},
      {"se", bth.solicited()},
      {"m", bth.migrated()},
      {"padcnt", bth.pad()},
      {"p_key", bth.pkey},
      {"destqp", value_of(bth.qp())},
      {"a", bth.ack_request()},
      {"psn", bth.psn().value()},
  };
  if (info.has(Header::deth)) {
    found.insert({{"q_key", packet.deth().qkey}, {"srcqp", value_of(packet.deth().source_qp())}});
  }
  if (info.has(Header::reth)) {
    const Reth reth = packet.reth();
    found.insert({{"va", reth.address}, {"r_key", reth.key}, {"dmalen", reth.length}});
  }
  if (info.has(Header::atomic)) {
    const AtomicEth atomic = packet.atomic();
    found.insert({{"va", atomic.address}, {"r_key", atomic.key}});
    found.insert({{"swapdt", atomic.swap_or_add}, {"cmpdt", atomic.compare}});
  }
  if (info.has(Header::aeth)) {
    found.insert({{"syndrome", packet.aeth().syndrome()}, {"msn", packet.aeth().msn()}});
  }
  if (info.has(Header::atomic_ack)) found["origremdt"] = packet.atomic_ack().original;
  if (info.extra == Extra::immediate) found["immdt"] = std::bit_cast<Be32>(packet.immediate());
  return found;
}

}  // namespace

TEST(captured_frames_parse_to_the_fields_that_tshark_reads) {
  for (int number = 0; const test::CapturedFrame& frame : test::captured_frames()) {
    const test::Note line("line ", ++number, " of fields.txt");
    Packet packet;
    CHECK_EQ(parse(frame.bytes, packet), Verdict::good);
    CHECK_EQ(to_string(packet.source()), frame.fields.at("src"));
    CHECK_EQ(to_string(packet.destination()), frame.fields.at("dst"));
    CHECK_EQ(packet.payload.data() + packet.size() + packet.bth.pad() + kIcrcSize,
             frame.bytes.data() + frame.bytes.size());

    const auto numbers = numbers_in(packet);
    CHECK_EQ(numbers.size() + 2, frame.fields.size());
    for (const auto& [name, value] : numbers) {
      const test::Note field(name);
      // tshark prints immediate data as bare hexadecimal.
      CHECK_EQ(value, std::stoull(frame.fields.at(name), nullptr, name == "immdt" ? 16 : 0));
    }
  }
}

TEST(sealing_rebuilds_each_captured_frame) {
  for (const test::CapturedFrame& frame : test::captured_frames()) {
    const test::Note note(frame.file, ", PSN ", frame.fields.at("psn"));
    Packet packet;
    CHECK_EQ(parse(frame.bytes, packet), Verdict::good);
    test::Frame rebuilt(frame.bytes.data(), packet.payload.data());
    rebuilt.resize(frame.bytes.size(), 0xEE);
    copy_and_seal(&rebuilt[sizeof(Ethernet)], packet.payload.data() - packet.ip, packet.payload);
    CHECK(rebuilt == frame.bytes);
  }
}

}  // namespace uroce::wire
