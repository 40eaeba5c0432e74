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

  /// Copies `size` bytes behind the headers of `packet`, and seals it.
  [[nodiscard]] Cause read_and_seal(uint32_t offset, uint32_t size, uint8_t* packet,
                                    uint32_t header_size) const {
    bool sealed = false;
    const Cause cause = visit(offset, size, 0, [&](const Piece& piece) {
      uint8_t* to = packet + header_size + piece.done;
      if (piece.is_null) {
        std::memset(to, 0, piece.size);
        return true;
      }
      sealed = piece.size == size;
      return sealed ? memory::copy_and_seal(packet, header_size, {piece.host, size})
                    : memory::copy(to, {piece.host, piece.size});
    });
    if (cause == Cause::none && !sealed) wire::seal(packet, header_size + size);
    return cause;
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
      const AccessResult permit =
          keys_.check_local(MemoryKey{sge->lkey}, sge->addr, uint64_t{offset} + part, pd_, rights);
      if (permit.denial != Cause::none) return permit.denial;
      const bool is_null = permit.entry->kind == KeyEntry::Kind::null_region;
      if (!access(Piece{permit.entry->at(sge->addr + offset), part, done, is_null})) {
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
