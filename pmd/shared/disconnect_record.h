// The messages that would end a process's connections, kept where they outlive it: in a memfd that
// each of its peers has mapped.
#pragma once

#include <functional>
#include <list>
#include <unordered_map>

#include "pmd/rings/shared_memory.h"
#include "roce/cm/message.h"
#include "roce/transport/management_port.h"

namespace uroce::shared {

class DisconnectRecord {
 public:
  /// The file is an array of these, which ends before the first that was never used.
  struct Entry {
    roce::ManagementDatagram datagram;
    uint8_t was_used = 1;
  };

  /// Throws Error.
  DisconnectRecord();

  [[nodiscard]] const Descriptor& file() const { return file_; }

  /// If memory is short the message is not recorded, and the peer would have to time out.
  void set(cm::CommId id, const roce::ManagementDatagram& disconnect) noexcept;
  void revoke(cm::CommId id) noexcept;
  /// Frees the id's place, but its message stays until the place is needed, as it may not have
  /// been sent yet.
  void release(cm::CommId id) noexcept;

 private:
  void write(size_t place, const roce::ManagementDatagram& datagram) const;

  Descriptor file_;
  std::unordered_map<cm::CommId, size_t> places_;
  std::vector<size_t> free_places_;
};

/// Sends the disconnects of processes that have died, no faster than the engine takes them.
class DisconnectSender {
 public:
  using Filter = std::function<bool(const roce::ManagementDatagram&)>;

  /// It sends those that `filter` accepts. No answer is waited for, so it sends each `rounds`
  /// times.
  DisconnectSender(Filter filter, uint32_t rounds) : filter_(std::move(filter)), rounds_(rounds) {}

  void add(rings::SharedMemory record);
  void clear() noexcept;

  [[nodiscard]] Time deadline() const { return deadline_; }
  void run(roce::ManagementPort& management, Time now);

 private:
  struct PendingRecord {
    rings::SharedMemory record;
    Time due{};
    size_t next = 0;
    uint32_t rounds_done = 0;
  };

  /// False at the end of the record.
  bool read_on(PendingRecord& pending, roce::ManagementPort& management) const;

  Time deadline_ = kNever;
  Filter filter_;
  uint32_t rounds_;
  std::list<PendingRecord> pending_;
};

}  // namespace uroce::shared
