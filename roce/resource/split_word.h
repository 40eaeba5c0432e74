// Keeps a word whole when two packets of a message share it, as they do if the message's address is
// not a multiple of 8. A NIC tears such a word.
#pragma once

#include <array>

#include "roce/resource/memory.h"

namespace uroce::roce {

inline size_t offset_in_word(const uint8_t* address) {
  return reinterpret_cast<uintptr_t>(address) % 8;
}

/// The start of such a word waits here for the next packet. ReadCache serves the side that is read.
class SplitWord {
 public:
  /// As memory::place(), for the part of a packet that goes into one buffer. `before` bytes of the
  /// message are in that buffer already, and `continues` says that the next packet adds more.
  [[nodiscard]] bool place(uint8_t* to, Bytes from, size_t before, bool continues) {
    const bool is_alone = before == 0 && !continues;
    if (is_alone || ((reinterpret_cast<uintptr_t>(to) | from.size()) % kSize) == 0) [[likely]] {
      return memory::place(to, from);
    }
    // The call gets a copy, so that `from` can stay in registers.
    return place_unaligned(to, {from.data(), from.size()}, before, continues);
  }

 private:
  static constexpr size_t kSize = 8;

  bool place_unaligned(uint8_t* to, Bytes from, size_t before, bool continues);

  std::array<uint8_t, kSize> bytes_{};
};

}  // namespace uroce::roce
