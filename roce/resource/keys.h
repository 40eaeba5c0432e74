// The table of memory regions and windows, and the checks of L_Keys and R_Keys against it.
#pragma once

#include <array>
#include <atomic>
#include <mutex>
#include <optional>

#include "roce/base/branch.h"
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

struct RemoteRange {
  MemoryKey key;
  uint64_t address;
  uint64_t size;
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
  /// `length` for a plain region, which is real memory with no hole, and otherwise 0. Only an
  /// access beyond it needs the checks for windows, holes and the null region.
  uint64_t plain_length = 0;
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

  /// The arithmetic cannot overflow, whatever address and size the peer sends.
  [[nodiscard]] bool covers(uint64_t address, uint64_t size) const {
    return address >= iova && address - iova <= length && size <= length - (address - iova);
  }

  /// Whether this is a plain region that allows the access, which must not be empty. A region never
  /// wraps, so an address below it gives an offset beyond it.
  [[nodiscard]] bool plainly_allows(const RemoteRange& range, Serial domain,
                                    uint32_t rights) const {
    const uint64_t limit = __atomic_load_n(&plain_length, __ATOMIC_RELAXED);
    uint64_t last_offset = 0;
    return usually(key == range.key) && usually(pd == domain) &&
           usually((access & rights) == rights) &&
           usually(!__builtin_sub_overflow(limit, range.size, &last_offset)) &&
           usually(range.address - iova <= last_offset);
  }

  /// `hole` stays the caller's. Only one thread at a time may add one.
  void add_hole(Hole& hole) {
    hole.next = holes;
    __atomic_store_n(&holes, &hole, __ATOMIC_RELEASE);
    __atomic_store_n(&plain_length, 0, __ATOMIC_RELAXED);
  }

  [[nodiscard]] uint8_t* at(uint64_t address) const {
    return reinterpret_cast<uint8_t*>(host + (address - iova));  // NOLINT(*-no-int-to-ptr)
  }
};

/// The outcome of checking a key.
struct AccessResult {
  Cause denial = Cause::none;
  bool is_null_region = false;
  const KeyEntry* entry = nullptr;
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
  explicit KeyTable(const IdPolicy& policy) : entries_(policy, 1) { cache_.fill(&kNoEntry); }

  /// For the child of a fork, whose keys would otherwise be the same as its parent's next ones.
  void reorder(const IdPolicy& policy) { entries_.reorder(policy); }

  /// Gives `entry` its key. It stays the caller's, and in place until remove().
  void add(KeyEntry& entry, std::optional<MemoryKey> wanted = std::nullopt);
  void remove(KeyEntry& entry) noexcept;

  /// The plain region that allows the access, which must not be empty. If it is null, the access
  /// may still be allowed.
  [[nodiscard]] const KeyEntry* find_plain(const RemoteRange& range, Serial pd,
                                           uint32_t rights) const {
    const KeyEntry& entry = cached(range.key);
    return entry.plainly_allows(range, pd, rights) ? &entry : nullptr;
  }

  [[nodiscard]] AccessResult check_local(MemoryKey key, uint64_t address, uint64_t size, Serial pd,
                                         uint32_t rights) const {
    const KeyEntry* entry = size != 0 ? find_plain({key, address, size}, pd, rights) : nullptr;
    if (entry != nullptr) return {.entry = entry};
    return check_local_in_full(key, address, size, pd, rights);
  }

  /// Any engine may bind or invalidate a window, so hold this lock to check and use an R_Key.
  [[nodiscard]] std::unique_lock<SpinLock> hold(MemoryKey key) {
    if (window_lock.enabled() && names_window(key)) [[unlikely]] {
      return std::unique_lock(window_lock);
    }
    return {};
  }

  [[nodiscard]] AccessResult check_remote(const RemoteRange& range, Serial pd, const Serial& qp,
                                          uint32_t rights) const {
    const KeyEntry* entry = range.size != 0 ? find_plain(range, pd, rights) : nullptr;
    if (entry != nullptr) return {.entry = entry};
    return check_remote_in_full(range.key, range.address, range.size, pd, qp, rights);
  }

  [[nodiscard]] KeyEntry* find(MemoryKey key) const {
    KeyEntry* entry = entries_.find(index_of(key));
    return entry != nullptr && entry->key == key ? entry : nullptr;
  }

  Cause bind(const Binding& binding, Serial pd, Serial qp);

  /// Unbinds a type 2 window. Either end may do so only through the QP that bound it.
  bool invalidate(MemoryKey key, Serial pd, Serial qp);

  SpinLock window_lock;

 private:
  static constexpr size_t kCacheSize = 4096;
  /// Stands in the cache's empty slots, and allows no access.
  static constexpr KeyEntry kNoEntry{};

  static size_t slot_of(MemoryKey key) { return index_of(key) % kCacheSize; }
  [[nodiscard]] const KeyEntry& cached(MemoryKey key) const { return *cache_[slot_of(key)]; }

  [[nodiscard]] AccessResult check_local_in_full(MemoryKey key, uint64_t address, uint64_t size,
                                                 Serial pd, uint32_t rights) const;
  [[nodiscard]] AccessResult check_remote_in_full(MemoryKey key, uint64_t address, uint64_t size,
                                                  Serial pd, Serial qp, uint32_t rights) const;
  [[nodiscard]] bool names_window(MemoryKey key) const;

  /// The latest region for each slot, which is found without hashing. Only control verbs change it.
  std::array<const KeyEntry*, kCacheSize> cache_;
  IdTable<KeyEntry> entries_;
};

}  // namespace uroce::roce
