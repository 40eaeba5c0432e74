// The derived opcode table against the standard's, typed out.
#include "roce/wire/opcode.h"

#include <map>

#include "test/support/check.h"

namespace uroce::wire {
namespace {

struct Meaning {
  std::string name;
  /// What follows the BTH: each header with its offset, and P if a payload comes next.
  std::string layout;
  int size;
};

const std::map<int, Meaning>& rc_meanings() {
  static const std::map<int, Meaning> meanings = {
      {0x00, {"send_first", "P", 12}},
      {0x01, {"send_middle", "P", 12}},
      {0x02, {"send_last", "P", 12}},
      {0x03, {"send_last_immediate", "ImmDt@12 P", 16}},
      {0x04, {"send_only", "P", 12}},
      {0x05, {"send_only_immediate", "ImmDt@12 P", 16}},
      {0x06, {"write_first", "RETH@12 P", 28}},
      {0x07, {"write_middle", "P", 12}},
      {0x08, {"write_last", "P", 12}},
      {0x09, {"write_last_immediate", "ImmDt@12 P", 16}},
      {0x0A, {"write_only", "RETH@12 P", 28}},
      {0x0B, {"write_only_immediate", "RETH@12 ImmDt@28 P", 32}},
      {0x0C, {"read_request", "RETH@12 ", 28}},
      {0x0D, {"read_response_first", "AETH@12 P", 16}},
      {0x0E, {"read_response_middle", "P", 12}},
      {0x0F, {"read_response_last", "AETH@12 P", 16}},
      {0x10, {"read_response_only", "AETH@12 P", 16}},
      {0x11, {"ack", "AETH@12 ", 16}},
      {0x12, {"atomic_ack", "AETH@12 AtomicAckETH@16 ", 24}},
      {0x13, {"compare_swap", "AtomicETH@12 ", 40}},
      {0x14, {"fetch_add", "AtomicETH@12 ", 40}},
      {0x16, {"send_last_invalidate", "IETH@12 P", 16}},
      {0x17, {"send_only_invalidate", "IETH@12 P", 16}},
      {0x1C, {"flush", "FETH@12 RETH@16 ", 32}},
      {0x1D, {"atomic_write", "RETH@12 P", 28}},
  };
  return meanings;
}

/// With offsets counted as if the first `skipped` headers, of four bytes each, were not there.
std::string layout_of(const OpcodeInfo& info, int skipped = 0) {
  const std::array names = {
      "XRCETH",    "DETH", "FETH",         "RETH",
      "AtomicETH", "AETH", "AtomicAckETH", info.extra == Extra::immediate ? "ImmDt" : "IETH"};
  std::string layout;
  for (size_t header = skipped; header < names.size(); ++header) {
    const int offset = info.offsets[header];
    if (offset != 0) layout += text(names[header], "@", offset - 4 * skipped, " ");
  }
  return info.has_payload ? layout + "P" : layout;
}

void check_meaning(int opcode, const char* prefix, const Meaning& meaning, bool xrceth = false) {
  const test::Note note("opcode ", opcode);
  const OpcodeInfo& info = kOpcodes[opcode];
  const auto named = [&](const char* part) { return meaning.name.find(part) != std::string::npos; };
  CHECK_EQ(opcode_name(opcode), prefix + meaning.name);
  CHECK_EQ(info.offset(Header::xrc), xrceth ? 12 : 0);
  CHECK_EQ(layout_of(info, xrceth ? 1 : 0), meaning.layout);
  CHECK_EQ(info.size, meaning.size + (xrceth ? 4 : 0));
  CHECK_EQ(info.first(), !named("middle") && !named("last"));
  CHECK_EQ(info.last(), !named("middle") && !named("first"));
  CHECK_EQ(info.is_response(), named("response") || named("ack"));
}

}  // namespace

TEST(rc_has_every_opcode_and_uc_those_of_send_and_write) {
  for (const auto& [code, meaning] : rc_meanings()) {
    check_meaning(code, "rc_", meaning);
    if (code <= 0x0B) check_meaning(0x20 + code, "uc_", meaning);
  }
}

TEST(xrc_adds_its_header_to_requests_only) {
  for (const auto& [code, meaning] : rc_meanings()) {
    check_meaning(0xA0 + code, "xrc_", meaning, code < 0x0D || code > 0x12);
  }
}

TEST(ud_and_cnp_opcodes) {
  check_meaning(0x64, "ud_", {"send_only", "DETH@12 P", 20});
  check_meaning(0x65, "ud_", {"send_only_immediate", "DETH@12 ImmDt@20 P", 24});
  check_meaning(0x81, "", {"cnp", "P", 12});
}

TEST(no_other_opcode_has_a_meaning) {
  int known = 0;
  for (int opcode = 0; opcode < 256; ++opcode) {
    const bool has_meaning = kOpcodes[opcode].operation != Operation::unknown;
    CHECK_EQ(opcode_name(opcode).empty(), !has_meaning);
    if (has_meaning) ++known;
  }
  CHECK_EQ(known, 25 + 12 + 25 + 2 + 1);
}

TEST(each_meaning_leads_back_to_its_opcode) {
  for (int opcode = 0; opcode < 256; ++opcode) {
    const OpcodeInfo& info = kOpcodes[opcode];
    if (info.operation == Operation::unknown || info.operation == Operation::cnp) continue;
    CHECK_EQ(opcode_of(transport_of(opcode), info.operation, info.position, info.extra), opcode);
  }
  CHECK_EQ(opcode_of(Transport::rc, Operation::write, Position::last, Extra::immediate), 0x09);
  CHECK_EQ(opcode_of(Transport::ud, Operation::send), 0x64);
  CHECK_EQ(opcode_of(Transport::rc, Operation::read), 0x0C);
  CHECK_EQ(opcode_of(Transport::rc, Operation::compare_swap), 0x13);
  CHECK_EQ(opcode_of(Transport::xrc, Operation::fetch_add), 0xB4);
}

}  // namespace uroce::wire
