// What the responder keeps of standard READs, so that answering one again tears no word.
//
// Two packets of an unaligned READ share a word, and the requester may join any answer to one with
// any answer to the next. So each shared word is read once, and saved.
//
// But a READ of one packet may be of a lock or a version, and the READs behind it must not return
// older bytes than it does. So before the words are saved, the earlier READs are copied, and are
// answered from their copies from then on.
#pragma once

#include <array>
#include <optional>
#include <vector>

#include "roce/resource/split_word.h"
#include "roce/wire/ids.h"

namespace uroce::roce {

class ReadCache {
 public:
  /// How many bytes of earlier READs a QP may copy.
  static constexpr size_t kMostCopiedBytes = size_t{1} << 20;

  /// A READ that the responder has executed.
  struct Request {
    /// Its index in the responder's ring of responses. The indices count up and wrap at 32 bits.
    uint32_t number = 0;
    PsnRange psns;
    Bytes memory;
    uint32_t mtu = 0;

    [[nodiscard]] bool shares_words() const {
      return offset_in_word(memory.data()) != 0 && memory.size() > mtu;
    }
  };

  class Read {
   public:
    explicit Read(const Request& request) : request_(request) {}

    [[nodiscard]] bool has_copy() const { return !copy_.empty(); }
    /// Whether the packet with `psn`, whose payload starts at `payload`, is one of this READ's.
    [[nodiscard]] bool has(Psn psn, const uint8_t* payload) const {
      const size_t index = psn.since(request_.psns.first);
      return index < request_.psns.count &&
             payload == request_.memory.data() + index * request_.mtu;
    }
    /// As memory::copy(), for the payload of one of its packets.
    [[nodiscard]] bool copy(uint8_t* to, Psn psn, Bytes payload);

   private:
    friend ReadCache;
    using Word = std::array<uint8_t, 8>;

    /// Takes a piece of the READ from its copy, or else from the memory.
    bool fetch(uint8_t* to, Bytes piece) const;
    /// The word that the packet at `index` ends in. Null if the memory faults.
    const Word* find_or_read(size_t index);

    Request request_;
    /// An earlier READ of one packet has returned newer bytes than `words_`.
    bool is_stale_ = false;
    std::vector<std::optional<Word>> words_;
    std::vector<uint8_t> copy_;
  };

  [[nodiscard]] bool empty() const { return reads_.empty(); }
  /// False if memory has run out.
  [[nodiscard]] bool add(const Request& request) noexcept;
  /// Null unless a READ has that packet. It is valid until a READ is added, copied or removed.
  Read* find(Psn psn, const uint8_t* payload);
  /// Removes the READs from before `oldest_number`, and those whose PSNs have come round again as
  /// `reused`. So no READ gets the bytes of an earlier one, and there is one word a PSN at most.
  void remove(uint32_t oldest_number, PsnRange reused);

  /// The packet with `psn` is about to be built. If it is the first of a READ that will now read
  /// its shared words, returns that READ.
  std::optional<Request> restart(Psn psn);
  /// Copies the READ, unless it has a copy. It stays without one if memory has run out or faults.
  void make_copy(const Request& request) noexcept;
  void drop_copies_before(uint32_t number);
  /// The READ at `psn` has read the memory again, so the copies of later READs are now older, and
  /// are dropped. Their saved words are dropped only if `is_short`, and only when those READs
  /// restart, because until then the requester may hold half of a word.
  void outdate_after(Psn psn, bool is_short);

 private:
  std::vector<Read> reads_;
};

}  // namespace uroce::roce
