// Regions and windows: what each key lets whom do with which memory.
#pragma once

#include <atomic>
#include <mutex>
#include <optional>

#include "roce/base/spin_lock.h"
#include "roce/resource/cause.h"
#include "roce/resource/id_table.h"

namespace uroce::roce {

/// Names a PD, XRC domain, QP or SRQ. Unlike its address or number, it is never used again.
enum class Serial : uint64_t { none };

// Headers before rdma-core 45 lack these two.
inline constexpr uint32_t kAccessFlushGlobal = 1U << 8;
inline constexpr uint32_t kAccessFlushPersistent = 1U << 9;

/// Addresses of this process that the program has unmapped under a region.
struct Hole {
  uintptr_t start = 0;
  std::atomic<uintptr_t> end = 0;
  Hole* next = nullptr;
};

struct KeyEntry {
  enum class Kind : uint8_t {
    region,
    /// Reads as zeros and swallows writes.
    null_region,
    window_1,
    window_2,
  };

  MemoryKey key{};
  uint32_t access = 0;
  Serial pd{};
  uint64_t iova = 0;
  uint64_t length = 0;
  /// `length` for a region with no hole, and otherwise 0. Only an access beyond it looks for holes.
  uint64_t whole_length = 0;
  uintptr_t host = 0;
  Kind kind = Kind::region;
  /// Of a region: how many windows are bound to it.
  uint32_t windows = 0;
  /// Of a window: where it is bound, if it is, and for type 2 through which QP.
  KeyEntry* region = nullptr;
  Serial qp{};
  /// Of a region. Any thread may add one at any time.
  Hole* holes = nullptr;

  [[nodiscard]] bool is_window() const { return kind >= Kind::window_1; }

  [[nodiscard]] bool covers(uint64_t address, uint64_t size) const {
    return is_within(address, size, length);
  }

  /// Cause::none, or which of the two causes denies the range.
  [[nodiscard]] Cause check_range(uint64_t address, uint64_t size, Cause outside,
                                  Cause unmapped) const {
    if (is_within(address, size, __atomic_load_n(&whole_length, __ATOMIC_RELAXED))) [[likely]] {
      return Cause::none;
    }
    if (!covers(address, size)) return outside;
    const auto start = reinterpret_cast<uintptr_t>(at(address));
    const KeyEntry& owner = region != nullptr ? *region : *this;
    for (const Hole* hole = __atomic_load_n(&owner.holes, __ATOMIC_ACQUIRE); hole != nullptr;
         hole = hole->next) {
      if (start < hole->end && hole->start < start + size) return unmapped;
    }
    return Cause::none;
  }

  /// `hole` stays the caller's. Only one thread at a time may add one.
  void add_hole(Hole& hole) {
    hole.next = holes;
    __atomic_store_n(&holes, &hole, __ATOMIC_RELEASE);
    __atomic_store_n(&whole_length, 0, __ATOMIC_RELAXED);
  }

  /// Free of overflow, whatever the peer chose.
  [[nodiscard]] bool is_within(uint64_t address, uint64_t size, uint64_t limit) const {
    uint64_t offset = 0;
    return !__builtin_sub_overflow(address, iova, &offset) && offset <= limit &&
           size <= limit - offset;
  }

  [[nodiscard]] uint8_t* at(uint64_t address) const {
    return reinterpret_cast<uint8_t*>(host + (address - iova));  // NOLINT(*-no-int-to-ptr)
  }
};

/// The outcome of checking a key.
struct AccessResult {
  Cause denial = Cause::none;
  const KeyEntry* entry = nullptr;
};

struct RemoteRange {
  MemoryKey key;
  uint64_t address;
  uint64_t size;
};

struct Binding {
  uint64_t address;
  uint64_t length;
  MemoryKey region;
  /// The window's index, with the tag that it is to have.
  MemoryKey window;
  uint32_t access;
  KeyEntry::Kind kind;
};

class KeyTable {
 public:
  explicit KeyTable(const IdPolicy& policy) : entries_(policy, 1) {}

  /// For the child of a fork, whose keys would otherwise be the same as its parent's next ones.
  void reorder(const IdPolicy& policy) { entries_.reorder(policy); }

  /// Gives `entry` its key. It stays the caller's, and in place until remove().
  void add(KeyEntry& entry, std::optional<MemoryKey> wanted = std::nullopt);
  void remove(KeyEntry& entry) noexcept;

  [[nodiscard]] AccessResult check_local(MemoryKey key, uint64_t address, uint64_t size, Serial pd,
                                         uint32_t rights) const {
    const KeyEntry* entry = entries_.find(index_of(key));
    if (entry == nullptr || entry->is_window() || entry->key != key) return {Cause::local_key};
    if (entry->pd != pd) return {Cause::local_domain};
    if ((entry->access & rights) != rights) return {Cause::local_rights};
    return {entry->check_range(address, size, Cause::local_bounds, Cause::local_fault), entry};
  }

  /// Any engine may bind or invalidate a window, so a peer's key is checked and used under this.
  [[nodiscard]] std::unique_lock<SpinLock> hold(MemoryKey key) {
    if (!window_lock.enabled()) return {};
    const KeyEntry* entry = entries_.find(index_of(key));
    return entry != nullptr && entry->is_window() ? std::unique_lock(window_lock)
                                                  : std::unique_lock<SpinLock>();
  }

  [[nodiscard]] AccessResult check_remote(const RemoteRange& range, Serial pd, Serial qp,
                                          uint32_t rights) const {
    const KeyEntry* entry = find(range.key);
    if (entry == nullptr || (entry->is_window() && entry->region == nullptr)) {
      return {Cause::remote_key};
    }
    if (entry->pd != pd || (entry->kind == KeyEntry::Kind::window_2 && entry->qp != qp)) {
      return {Cause::remote_domain};
    }
    if ((entry->access & rights) != rights) return {Cause::remote_rights};
    return {
        entry->check_range(range.address, range.size, Cause::remote_bounds, Cause::remote_fault),
        entry};
  }

  [[nodiscard]] KeyEntry* find(MemoryKey key) const {
    KeyEntry* entry = entries_.find(index_of(key));
    return entry != nullptr && entry->key == key ? entry : nullptr;
  }

  Cause bind(const Binding& binding, Serial pd, Serial qp);

  /// Unbinds a type 2 window. A peer may do so only through the QP that bound it.
  bool invalidate(MemoryKey key, Serial pd, std::optional<Serial> through_qp);

  SpinLock window_lock;

 private:
  IdTable<KeyEntry> entries_;
};

}  // namespace uroce::roce
