#include "roce/resource/id_map.h"

#include <utility>

namespace uroce::roce {

void IdMap::reserve_one() {
  if (2 * size_ < entries_.size()) return;
  const std::vector<Entry> old = std::exchange(entries_, std::vector<Entry>(2 * entries_.size()));
  capacity_ = entries_.size();
  for (const Entry& entry : old) {
    if (entry.id != kEmpty) entries_[place_of(entry.id)] = entry;
  }
}

void IdMap::put(const Entry& entry) {
  reserve_one();
  if (std::exchange(entries_[place_of(entry.id)], entry).id == kEmpty) ++size_;
}

void IdMap::erase(uint32_t id) noexcept {
  size_t hole = place_of(id);
  if (entries_[hole].id == kEmpty) return;
  // A lookup stops at the first empty entry, so entries that were pushed past the hole move back.
  for (size_t next = after(hole); entries_[next].id != kEmpty; next = after(next)) {
    const size_t displacement = (next - home_of(entries_[next].id)) % capacity_;
    if (displacement < (next - hole) % capacity_) continue;
    entries_[hole] = entries_[next];
    hole = next;
  }
  entries_[hole] = {};
  --size_;
}

}  // namespace uroce::roce
