// What a device's processes keep in its file of ports: when each block of numbers may be used
// again, the owners of CM ports, and the secrets that scatter the numbers.
//
// Linux keeps a file's locks in a list, so with a lock for each connection, connecting would take
// quadratic time. So a process writes its identity into the records of its ports instead. The
// record of a process that has gone is free.
//
// All that steers packets is held in locks. If the content is spoilt, a number may rest too briefly
// or two clients get the same source port, and nothing worse.
#pragma once

#include "pmd/rings/registry.h"
#include "roce/base/permutation.h"
#include "roce/cm/types.h"

namespace uroce::shared {

class Claims {
 public:
  /// A table of blocks, which has a record for each.
  enum class Numbers : uint8_t { qp, comm_id };

  struct BlockRecord {
    /// In nanoseconds of CLOCK_MONOTONIC.
    int64_t rests_until = 0;
    /// kClaimed from a claim until its release. Any other value, noise included, means neither.
    uint64_t state = 0;

    static constexpr uint64_t kClaimed = 0x64656D69616C63;
  };

  /// One of the bindings of a port. Any others hold a lock on their range of addresses instead.
  struct PortRecord {
    rings::Range range;
    /// All zeros is no process.
    rings::Identity owner;
    uint64_t is_shared = 0;
  };

  /// Where a record lies in the file.
  template <class Record>
  struct Place {
    uint64_t offset;
  };

  /// The registry's name for a block, whose owner holds it.
  static rings::Name name_of(Numbers numbers, uint32_t block);
  static Place<uint32_t> cursor_of(Numbers numbers);
  static Place<BlockRecord> record_of(Numbers numbers, uint32_t block);
  static Place<PortRecord> record_of(cm::PortSpace space, uint16_t port);

  /// Throws Error.
  Claims(rings::Registry& registry, rings::LockFile& file);

  [[nodiscard]] rings::Registry& registry() const { return registry_; }

  /// The same in all processes of the device.
  [[nodiscard]] const Permutation& permutation(Numbers numbers) const {
    return permutations_[static_cast<size_t>(numbers)];
  }

  /// Zeros if it has never been written.
  template <class Record>
  [[nodiscard]] Record read(Place<Record> place) const noexcept {
    Record record{};
    read_bytes(place.offset, &record, sizeof record);
    return record;
  }

  /// Without a lock, which only a record's owner may do. False if the file system fails.
  template <class Record>
  bool write(Place<Record> place, const Record& record) noexcept {
    return write_bytes(place.offset, &record, sizeof record);
  }

  /// Calls `change` with the record under a lock, and writes the record back if that returns true.
  /// It never waits: if another process holds the lock, it does nothing. Returns whether it wrote.
  /// Throws Error if locking fails.
  template <class Record>
  bool update(Place<Record> place, auto&& change) {
    const RecordLock lock(file_, place.offset);
    if (!lock.is_held()) return false;
    Record record = read(place);
    return change(record) && write(place, record);
  }

 private:
  class RecordLock {
   public:
    RecordLock(rings::LockFile& file, uint64_t offset);
    RecordLock(const RecordLock&) = delete;
    RecordLock& operator=(const RecordLock&) = delete;
    ~RecordLock();

    [[nodiscard]] bool is_held() const { return is_held_; }

   private:
    rings::LockFile& file_;
    rings::Range range_;
    bool is_held_;
  };

  void read_bytes(uint64_t offset, void* to, size_t size) const noexcept;
  bool write_bytes(uint64_t offset, const void* from, size_t size) noexcept;
  /// Each process holds a shared lock whose offset is the secret. The first takes it from the file,
  /// so that numbers keep their blocks from one job to the next, or else chooses it.
  uint64_t secret_of(Numbers numbers);

  rings::Registry& registry_;
  rings::LockFile& file_;
  std::array<Permutation, 2> permutations_;
};

}  // namespace uroce::shared
