// A work request's scatter/gather list, seen as one run of bytes.
#pragma once

#include <algorithm>

#include "roce/resource/keys.h"
#include "roce/resource/split_word.h"

namespace uroce::roce {

/// Keys are checked at each access, so one that is revoked in mid-message is never used again.
/// The caller keeps within the list's length.
class BufferList {
 public:
  BufferList(const KeyTable& keys, Serial pd, std::span<const ibv_sge> list)
      : keys_(keys), pd_(pd), list_(list.data()) {}

  [[nodiscard]] Cause write(uint32_t offset, Bytes data) const {
    return scatter(offset, data, nullptr, true);
  }

  /// As write(), for one packet of a message whose packets come in order.
  [[nodiscard]] Cause write_packet(uint32_t offset, Bytes data, bool is_last,
                                   SplitWord& split_word) const {
    return scatter(offset, data, &split_word, is_last);
  }

  /// Sets `data` to where `size` bytes lie, if they are in one piece of real memory. Otherwise it
  /// copies them to `spare`, and sets `data` to null.
  [[nodiscard]] Cause locate_or_gather(uint32_t offset, uint32_t size, uint8_t* spare,
                                       const uint8_t*& data) const {
    data = nullptr;
    if (size == 0) return Cause::none;
    const ibv_sge* sge = list_;
    const Piece piece = piece_at(sge, offset, size, 0);
    if (piece.denial != Cause::none) return piece.denial;
    if (piece.size != size || piece.is_null) [[unlikely]] {
      return gather(keys_, pd_, list_, offset, {spare, size});
    }
    data = piece.host;
    return Cause::none;
  }

 private:
  struct Piece {
    Cause denial;
    uint8_t* host = nullptr;
    size_t size = 0;
    bool is_null = false;
    /// Where it starts in its SGE.
    uint32_t offset = 0;
  };

  [[nodiscard]] Cause scatter(uint32_t offset, Bytes data, SplitWord* split_word,
                              bool is_last) const {
    if (data.empty()) return Cause::none;
    const ibv_sge* sge = list_;
    const Piece piece = piece_at(sge, offset, data.size(), IBV_ACCESS_LOCAL_WRITE);
    if (piece.denial != Cause::none) return piece.denial;
    if (!piece.is_null) {
      const Bytes part = data.first(piece.size);
      const bool continues = !is_last && piece.offset + piece.size != sge->length;
      if (!(split_word != nullptr ? split_word->place(piece.host, part, piece.offset, continues)
                                  : memory::place(piece.host, part))) {
        return Cause::local_fault;
      }
    }
    if (piece.size == data.size()) return Cause::none;
    return scatter_rest(keys_, pd_, sge + 1, data.subspan(piece.size), split_word, is_last);
  }

  /// Moves `sge` on to the SGE that holds the byte `offset` past its start, and returns up to
  /// `size` bytes of that SGE.
  [[nodiscard]] Piece piece_at(const ibv_sge*& sge, uint32_t offset, size_t size,
                               uint32_t rights) const {
    for (; offset >= sge->length; ++sge) offset -= sge->length;
    size = std::min<size_t>(size, sge->length - offset);
    const AccessResult access =
        keys_.check_local(MemoryKey{sge->lkey}, sge->addr, offset + size, pd_, rights);
    if (access.denial != Cause::none) return {access.denial};
    return {Cause::none, access.entry->at(sge->addr + offset), size,
            access.entry->kind == KeyEntry::Kind::null_region, offset};
  }

  [[gnu::noinline]] static Cause scatter_rest(const KeyTable& keys, Serial pd, const ibv_sge* list,
                                              Bytes data, SplitWord* split_word, bool is_last) {
    return BufferList(keys, pd, {list, 0}).scatter(0, data, split_word, is_last);
  }

  [[gnu::noinline]] static Cause gather(const KeyTable& keys, Serial pd, const ibv_sge* list,
                                        uint32_t offset, MutableBytes to) {
    const BufferList from(keys, pd, {list, 0});
    for (const ibv_sge* sge = from.list_; !to.empty(); ++sge, offset = 0) {
      const Piece piece = from.piece_at(sge, offset, to.size(), 0);
      if (piece.denial != Cause::none) return piece.denial;
      if (piece.is_null) {
        std::memset(to.data(), 0, piece.size);
      } else if (!memory::copy(to.data(), {piece.host, piece.size})) {
        return Cause::local_fault;
      }
      to = to.subspan(piece.size);
    }
    return Cause::none;
  }

  const KeyTable& keys_;
  Serial pd_;
  const ibv_sge* list_;
};

}  // namespace uroce::roce
