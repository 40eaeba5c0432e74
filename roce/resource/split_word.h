// Keeps a word whole when two packets of a message share it, as they do if the message's address is
// not a multiple of 8. A NIC tears such a word.
#pragma once

#include <array>
#include <optional>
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

/// The side that answers a standard READ. The requester may join any answer to one packet with any
/// answer to the next. So each shared word is read once, and kept for as long as the READ is.
class SplitWordCache {
 public:
  class Read {
   public:
    /// Whether the packet with `psn`, whose payload starts at `payload`, is one of this READ's.
    [[nodiscard]] bool has(Psn psn, const uint8_t* payload) const {
      const size_t index = psn.since(psns_.first);
      return index < psns_.count && payload == memory_.data() + index * mtu_;
    }
    /// As memory::copy(), for the payload of such a packet.
    [[nodiscard]] bool copy(uint8_t* to, Psn psn, Bytes payload);

   private:
    friend SplitWordCache;
    using Word = std::array<uint8_t, 8>;

    /// The word that the packet at `index` ends in. Null if the memory faults.
    const Word* find_or_read(size_t index);

    uint32_t number_ = 0;
    uint32_t mtu_ = 0;
    PsnRange psns_;
    Bytes memory_;
    std::vector<std::optional<Word>> words_;
  };

  /// Whether two packets of a READ of `memory` share a word.
  static bool is_needed_for(Bytes memory, uint32_t mtu) {
    return reinterpret_cast<uintptr_t>(memory.data()) % 8 != 0 && memory.size() > mtu;
  }

  /// `number` counts the responder's resources. False if memory has run out.
  [[nodiscard]] bool add(uint32_t number, PsnRange psns, Bytes memory, uint32_t mtu) noexcept;
  /// Null unless a READ has that packet. It is valid until a READ is added or removed.
  Read* find(Psn psn, const uint8_t* payload);
  /// Removes the READs from before `oldest_number`, and those whose PSNs have come round again as
  /// `reused`. So no READ gets the words of an earlier one, and there is one word a PSN at most.
  void remove(uint32_t oldest_number, PsnRange reused);
  /// Makes the READs after `psn` read their words anew.
  void forget_words_after(Psn psn);

 private:
  std::vector<Read> reads_;
};

}  // namespace uroce::roce
