#include "roce/wire/opcode.h"

#include <algorithm>

namespace uroce::wire {

std::string opcode_name(uint8_t opcode) {
  if (kOpcodes[opcode].operation == Operation::unknown) return {};
  if (opcode == kCnpOpcode) return "cnp";
  constexpr std::array<std::string_view, 8> kPrefixes = {"rc_", "uc_", "", "ud_", "", "xrc_"};
  constexpr auto kRows = detail::rows();
  const auto* row = std::ranges::find(kRows, opcode & 0x1F, &detail::Row::code);
  return std::string(kPrefixes[opcode >> 5]).append(row->name);
}

}  // namespace uroce::wire
