// Keeps a word whole when two packets of a message share it, as they do if the message's address is
// not a multiple of 8. A NIC tears such a word.
#pragma once

#include <memory>
#include <utility>
#include <vector>

#include "roce/resource/memory.h"

namespace uroce::roce {

/// The receiving side: the start of such a word waits here for the next packet.
class SplitWord {
 public:
  /// As memory::place(), for the part of a packet that goes into one buffer. `before` bytes of the
  /// message are in that buffer already, and `continues` says that the next packet adds more.
  [[nodiscard]] bool place(uint8_t* to, Bytes from, size_t before, bool continues) {
    if (((reinterpret_cast<uintptr_t>(to) | from.size()) % kSize) == 0) [[likely]] {
      return memory::place(to, from);
    }
    return place_unaligned(to, from, before, continues);
  }

 private:
  static constexpr size_t kSize = 8;

  bool place_unaligned(uint8_t* to, Bytes from, size_t before, bool continues);

  std::array<uint8_t, kSize> bytes_{};
};

/// The side that answers READs: each such word is read once and kept, so that both packets carry
/// the same value, also when one of them is sent again.
class SplitWordCache {
 public:
  /// Makes `cache` hold the words of this many packets, up to a limit. It stays as it was, which
  /// may be null, if memory has run out.
  static void reserve(std::unique_ptr<SplitWordCache>& cache, size_t packets) noexcept;

  /// Numbers the packets of a new READ. Returns the first number, which is never 0.
  uint64_t number_packets(uint32_t count) { return std::exchange(next_, next_ + count); }

  /// As memory::copy(), for the payload of the packet with this number. `whole` is all that its
  /// READ asks for.
  [[nodiscard]] bool copy(uint8_t* to, Bytes payload, uint64_t number, Bytes whole);

 private:
  /// The word that a packet starts in.
  struct Entry {
    uint64_t number = 0;
    std::array<uint8_t, 8> bytes{};
  };

  const Entry* find_or_read(uint64_t number, const uint8_t* start, Bytes whole);
  Entry& slot_of(uint64_t number) { return entries_[number % entries_.size()]; }

  uint64_t next_ = 1;
  std::vector<Entry> entries_;
};

}  // namespace uroce::roce
