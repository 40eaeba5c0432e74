// The hash table in which a packet's QP number, key or SRQ number is looked up.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "roce/base/branch.h"

namespace uroce::roce {

/// Linear probing in a table that is at most half full, so a lookup nearly always reads one cache
/// line. Inserting and erasing move entries.
class IdMap {
 public:
  static constexpr uint32_t kEmpty = UINT32_MAX;

  struct Entry {
    uint32_t id = kEmpty;
    /// For the map's user. It fills what would be padding.
    uint32_t note = 0;
    void* object = nullptr;
  };

  /// Null if `id` is absent, or is present with no object.
  [[nodiscard]] void* find(uint32_t id) const { return entry_of(id).object; }

  [[nodiscard]] bool contains(uint32_t id) const { return entry_of(id).id == id; }
  [[nodiscard]] size_t size() const { return size_; }

  /// `id` must be present.
  Entry& at(uint32_t id) { return entries_[place_of(id)]; }
  /// Includes the empty ones.
  std::span<Entry> entries() { return entries_; }

  /// Allocates what the next put() needs, so that it cannot fail.
  void reserve_one();
  /// Replaces the entry with the same id, if there is one.
  void put(const Entry& entry);
  void erase(uint32_t id) noexcept;

 private:
  static constexpr size_t kSmallest = 16;

  /// Fibonacci hashing spreads numbers that count up, which would otherwise form one long run.
  [[nodiscard]] size_t home_of(uint32_t id) const { return (id * 0x9E3779B9) * capacity_ >> 32; }

  [[nodiscard]] size_t after(size_t place) const { return (place + 1) & (capacity_ - 1); }

  /// The entry of `id`, or else the empty entry where it would go.
  [[nodiscard]] const Entry& entry_of(uint32_t id) const {
    const Entry* entry = &entries_[home_of(id)];
    while (seldom(entry->id != id) && entry->id != kEmpty) {
      if (++entry == std::to_address(entries_.end())) entry = entries_.data();
    }
    return *entry;
  }
  [[nodiscard]] size_t place_of(uint32_t id) const { return &entry_of(id) - entries_.data(); }

  std::vector<Entry> entries_{kSmallest};
  /// Of `entries_`. It is a power of two.
  size_t capacity_ = kSmallest;
  size_t size_ = 0;
};

}  // namespace uroce::roce
