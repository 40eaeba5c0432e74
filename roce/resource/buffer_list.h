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
    if (data.empty()) return Cause::none;
    if (const KeyEntry* region = plain_region(offset, data.size(), IBV_ACCESS_LOCAL_WRITE))
        [[likely]] {
      return place(*region, *list_, offset, data, &split_word, is_last);
    }
    // The call gets copies, so that this object and `data` can stay in registers.
    return BufferList(*this).scatter(offset, {data.data(), data.size()}, &split_word, is_last);
  }

  /// The first SGE's region, if it is plain and the SGE holds the range. `size` must not be 0.
  [[nodiscard]] const KeyEntry* plain_region(uint32_t offset, size_t size, uint32_t rights) const {
    const uint64_t end = offset + size;
    if (seldom(end > list_->length)) return nullptr;
    return keys_.find_plain({MemoryKey{list_->lkey}, list_->addr, end}, pd_, rights);
  }

  /// The address of the range, if it is one piece of real memory that may be read. Otherwise null,
  /// and gather() copies it or gives the cause. `size` must not be 0.
  [[nodiscard]] const uint8_t* locate(uint32_t offset, uint32_t size) const {
    const ibv_sge* sge = sge_at(offset, list_);
    if (size > sge->length - offset) return nullptr;
    const AccessResult access = check(*sge, offset, size, 0);
    if (access.denial != Cause::none || access.is_null_region) return nullptr;
    return access.entry->at(sge->addr + offset);
  }

  [[nodiscard]] Cause gather(uint32_t offset, MutableBytes to) const {
    for (const ibv_sge* sge = list_; !to.empty(); ++sge, offset = 0) {
      sge = sge_at(offset, sge);
      const size_t size = std::min<size_t>(to.size(), sge->length - offset);
      const AccessResult access = check(*sge, offset, size, 0);
      if (access.denial != Cause::none) return access.denial;
      if (access.is_null_region) {
        std::memset(to.data(), 0, size);
      } else if (!memory::copy(to.data(), {access.entry->at(sge->addr + offset), size})) {
        return Cause::local_fault;
      }
      to = to.subspan(size);
    }
    return Cause::none;
  }

 private:
  /// The SGE that holds the byte `offset` past the start of `from`. Makes `offset` relative to it.
  static const ibv_sge* sge_at(uint32_t& offset, const ibv_sge* from) {
    while (offset >= from->length) [[unlikely]] {
      offset -= from++->length;
    }
    return from;
  }

  [[nodiscard]] AccessResult check(const ibv_sge& sge, uint32_t offset, size_t size,
                                   uint32_t rights) const {
    return keys_.check_local(MemoryKey{sge.lkey}, sge.addr, offset + size, pd_, rights);
  }

  /// `data` fits in the SGE.
  static Cause place(const KeyEntry& region, const ibv_sge& sge, uint32_t offset, Bytes data,
                     SplitWord* split_word, bool is_last) {
    uint8_t* to = region.at(sge.addr + offset);
    const bool continues = !is_last && offset + data.size() != sge.length;
    const bool is_placed = split_word != nullptr ? split_word->place(to, data, offset, continues)
                                                 : memory::place(to, data);
    return is_placed ? Cause::none : Cause::local_fault;
  }

  [[gnu::noinline]] Cause scatter(uint32_t offset, Bytes data, SplitWord* split_word,
                                  bool is_last) const {
    for (const ibv_sge* sge = list_; !data.empty(); ++sge, offset = 0) {
      sge = sge_at(offset, sge);
      const Bytes piece = data.first(std::min<size_t>(data.size(), sge->length - offset));
      const AccessResult access = check(*sge, offset, piece.size(), IBV_ACCESS_LOCAL_WRITE);
      const Cause cause = access.denial != Cause::none || access.is_null_region
                              ? access.denial
                              : place(*access.entry, *sge, offset, piece, split_word, is_last);
      if (cause != Cause::none) return cause;
      data = data.subspan(piece.size());
    }
    return Cause::none;
  }

  const KeyTable& keys_;
  Serial pd_;
  const ibv_sge* list_;
};

}  // namespace uroce::roce
