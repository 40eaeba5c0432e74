// A work request's scatter/gather list, seen as one run of bytes.
#pragma once

#include <algorithm>

#include "roce/resource/keys.h"
#include "roce/resource/memory.h"

namespace uroce::roce {

/// Keys are checked at each access, so one that is revoked in mid-message is never used again.
/// The caller keeps within the list's length.
class BufferList {
 public:
  BufferList(const KeyTable& keys, Serial pd, std::span<const ibv_sge> list)
      : keys_(keys), pd_(pd), list_(list) {}

  [[nodiscard]] Cause write(uint32_t offset, Bytes data) const {
    const auto size = static_cast<uint32_t>(data.size());
    return visit(offset, size, IBV_ACCESS_LOCAL_WRITE, [data](const Piece& piece) {
      return piece.is_null || memory::place(piece.host, data.subspan(piece.done, piece.size));
    });
  }

  /// Sets `data` to where `size` bytes lie, if they are in one piece. Otherwise it copies them to
  /// `spare`, and sets `data` to null.
  [[nodiscard]] Cause locate_or_gather(uint32_t offset, uint32_t size, uint8_t* spare,
                                       const uint8_t*& data) const {
    data = nullptr;
    return visit(offset, size, 0, [&](const Piece& piece) {
      if (piece.is_null) {
        std::memset(spare + piece.done, 0, piece.size);
      } else if (piece.size == size) {
        data = piece.host;
      } else {
        return memory::copy(spare + piece.done, {piece.host, piece.size});
      }
      return true;
    });
  }

 private:
  struct Piece {
    uint8_t* host;
    uint32_t size;
    /// How many bytes the earlier pieces held.
    uint32_t done;
    bool is_null;
  };

  template <class Access>
  [[nodiscard]] Cause visit(uint32_t offset, uint32_t size, uint32_t rights, Access access) const {
    uint32_t done = 0;
    for (auto sge = list_.begin(); done < size; ++sge) {
      if (offset >= sge->length) {
        offset -= sge->length;
        continue;
      }
      const uint32_t part = std::min(sge->length - offset, size - done);
      const AccessResult found =
          keys_.check_local(MemoryKey{sge->lkey}, sge->addr, uint64_t{offset} + part, pd_, rights);
      if (found.denial != Cause::none) return found.denial;
      const bool is_null = found.entry->kind == KeyEntry::Kind::null_region;
      if (!access(Piece{found.entry->at(sge->addr + offset), part, done, is_null})) {
        return Cause::local_fault;
      }
      done += part;
      offset = 0;
    }
    return Cause::none;
  }

  const KeyTable& keys_;
  Serial pd_;
  std::span<const ibv_sge> list_;
};

}  // namespace uroce::roce
