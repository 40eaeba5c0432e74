// Keeps a word whole when two packets of a message share it, as they do if the message's address is
// not a multiple of 8. A NIC tears such a word.
#pragma once

#include <array>
#include <memory>
#include <vector>

#include "roce/resource/memory.h"
#include "roce/wire/ids.h"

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
/// the same value, also when one of them is sent again or they belong to different parts.
class SplitWordCache {
 public:
  /// Null if memory has run out.
  static std::unique_ptr<SplitWordCache> make() noexcept;

  /// PSNs come round again, and a later READ must not get the words of an earlier one. So a word
  /// expires by the count of all packets that the QP has sent and received.
  void set_packet_count(uint64_t packets) { era_ = static_cast<uint32_t>(packets >> kEraShift); }

  /// As memory::copy(), for the payload of the response with `psn`. If it `continues`, the payload
  /// is a whole MTU and the next PSN belongs to the same READ. Nothing outside `readable` is read.
  [[nodiscard]] bool copy(uint8_t* to, Bytes payload, Psn psn, bool continues, Bytes readable);

  /// Makes the packets after `psn` read their words anew.
  void forget_after(Psn psn);

 private:
  /// A word lasts for one to two eras, which is at most an eighth of the PSN space.
  static constexpr unsigned kEraShift = 20;

  /// The word that the packet with `psn` starts in.
  struct Entry {
    const uint8_t* word = nullptr;
    Psn psn;
    uint32_t era = 0;
    std::array<uint8_t, 8> bytes{};
  };

  const Entry* find_or_read(Psn psn, const uint8_t* start, Bytes readable);
  void make_room_for(Psn psn);
  [[nodiscard]] bool is_live(const Entry& entry) const {
    return entry.word != nullptr && era_ - entry.era <= 1;
  }
  Entry& slot_of(Psn psn) { return entries_[psn.value() % entries_.size()]; }

  uint32_t era_ = 0;
  std::vector<Entry> entries_ = std::vector<Entry>(16);
};

}  // namespace uroce::roce
