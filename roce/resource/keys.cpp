#include "roce/resource/keys.h"

#include "roce/base/error.h"

namespace uroce::roce {
namespace {

void unbind(KeyEntry& window) {
  if (window.region != nullptr) --window.region->windows;
  window.region = nullptr;
}

Cause check_region(const KeyEntry* region, const Binding& binding, Serial pd) {
  constexpr uint32_t kWriting = IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC;
  // LOCAL_WRITE means nothing for a window, but programs pass it and hardware lets them.
  uint32_t allowed = kWriting | IBV_ACCESS_REMOTE_READ | IBV_ACCESS_LOCAL_WRITE;
  if (binding.kind == KeyEntry::Kind::window_2) allowed |= IBV_ACCESS_ZERO_BASED;
  uint32_t needed = IBV_ACCESS_MW_BIND;
  if ((binding.access & kWriting) != 0) needed |= IBV_ACCESS_LOCAL_WRITE;

  if (region == nullptr || region->kind != KeyEntry::Kind::region || region->pd != pd ||
      (region->access & IBV_ACCESS_ZERO_BASED) != 0) {
    return Cause::bind_region;
  }
  if ((region->access & needed) != needed || (binding.access & ~allowed) != 0) {
    return Cause::bind_rights;
  }
  return region->covers(binding.address, binding.length) ? Cause::none : Cause::bind_bounds;
}

AccessResult check_range(const KeyEntry& entry, uint64_t address, uint64_t size, Cause outside,
                         Cause unmapped) {
  if (!entry.covers(address, size)) return {outside};
  const auto start = reinterpret_cast<uintptr_t>(entry.at(address));
  const KeyEntry& region = entry.region != nullptr ? *entry.region : entry;
  for (const Hole* hole = __atomic_load_n(&region.holes, __ATOMIC_ACQUIRE); hole != nullptr;
       hole = hole->next) {
    if (start < hole->end && hole->start < start + size) return {unmapped};
  }
  return {Cause::none, entry.kind == KeyEntry::Kind::null_region, &entry};
}

}  // namespace

[[gnu::noinline]] AccessResult KeyTable::check_local_in_full(MemoryKey key, uint64_t address,
                                                             uint64_t size, Serial pd,
                                                             uint32_t rights) const {
  const KeyEntry* entry = find(key);
  if (entry == nullptr || entry->is_window()) return {Cause::local_key};
  if (entry->pd != pd) return {Cause::local_domain};
  if ((entry->access & rights) != rights) return {Cause::local_rights};
  return check_range(*entry, address, size, Cause::local_bounds, Cause::local_fault);
}

[[gnu::noinline]] AccessResult KeyTable::check_remote_in_full(MemoryKey key, uint64_t address,
                                                              uint64_t size, Serial pd, Serial qp,
                                                              uint32_t rights) const {
  const KeyEntry* entry = find(key);
  if (entry == nullptr || (entry->is_window() && entry->region == nullptr)) {
    return {Cause::remote_key};
  }
  if (entry->pd != pd || (entry->kind == KeyEntry::Kind::window_2 && entry->qp != qp)) {
    return {Cause::remote_domain};
  }
  if ((entry->access & rights) != rights) return {Cause::remote_rights};
  return check_range(*entry, address, size, Cause::remote_bounds, Cause::remote_fault);
}

[[gnu::noinline]] bool KeyTable::names_window(MemoryKey key) const {
  const KeyEntry* entry = entries_.find(index_of(key));
  return entry != nullptr && entry->is_window();
}

void KeyTable::add(KeyEntry& entry, std::optional<MemoryKey> wanted) {
  if (wanted) {
    if (!entries_.add_as(index_of(*wanted), entry)) {
      refuse(EADDRINUSE, "another key has the same top 24 bits as key ", *wanted);
    }
    entry.key = *wanted;
  } else {
    const uint32_t index = entries_.add(entry);
    entry.key = MemoryKey{index << 8 | entries_.tag_of(index)};
  }
  if (!entry.is_window()) cache_[slot_of(entry.key)] = &entry;
}

void KeyTable::remove(KeyEntry& entry) noexcept {
  unbind(entry);
  if (&cached(entry.key) == &entry) cache_[slot_of(entry.key)] = &kNoEntry;
  entries_.remove(index_of(entry.key));
}

Cause KeyTable::bind(const Binding& binding, Serial pd, Serial qp) {
  const std::lock_guard held(window_lock);
  const bool type_2 = binding.kind == KeyEntry::Kind::window_2;
  KeyEntry* window = entries_.find(index_of(binding.window));
  if (window == nullptr || window->kind != binding.kind || window->pd != pd ||
      (type_2 && window->region != nullptr)) {
    return Cause::bind_window;
  }
  if (binding.length == 0) {
    if (type_2) return Cause::bind_bounds;
    unbind(*window);
    window->key = binding.window;
    return Cause::none;
  }
  KeyEntry* region = find(binding.region);
  if (const Cause denial = check_region(region, binding, pd); denial != Cause::none) return denial;

  unbind(*window);
  ++region->windows;
  window->key = binding.window;
  window->access = binding.access;
  window->iova = (binding.access & IBV_ACCESS_ZERO_BASED) != 0 ? 0 : binding.address;
  window->length = binding.length;
  window->host = reinterpret_cast<uintptr_t>(region->at(binding.address));
  window->region = region;
  window->qp = qp;
  return Cause::none;
}

bool KeyTable::invalidate(MemoryKey key, Serial pd, Serial qp) {
  const std::lock_guard held(window_lock);
  KeyEntry* window = find(key);
  if (window == nullptr || window->kind != KeyEntry::Kind::window_2 || window->region == nullptr ||
      window->pd != pd || window->qp != qp) {
    return false;
  }
  unbind(*window);
  return true;
}

}  // namespace uroce::roce
