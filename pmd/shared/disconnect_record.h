// The messages that would end a process's connections, kept where they outlive it: in a memfd that
// each of its peers holds.
#pragma once

#include <functional>
#include <list>
#include <unordered_map>

#include "pmd/rings/system.h"
#include "roce/cm/message.h"
#include "roce/transport/management_port.h"

namespace uroce::shared {

class DisconnectRecord {
 public:
  /// Throws Error.
  DisconnectRecord();

  [[nodiscard]] int fd() const { return file_.get(); }

  /// Without memory the peer is left to its timeouts.
  void set(cm::CommId id, const roce::ManagementDatagram& disconnect) noexcept;
  void revoke(cm::CommId id) noexcept;
  /// Frees the id's place, but its words stand until the place is needed: they may not have gone.
  void release(cm::CommId id) noexcept;

 private:
  void write(size_t place, const roce::ManagementDatagram& datagram) const;

  Descriptor file_;
  std::unordered_map<cm::CommId, size_t> places_;
  std::vector<size_t> free_places_;
};

/// Sends the disconnects of the dead, no faster than the engine takes them.
class DisconnectSender {
 public:
  using Concern = std::function<bool(const roce::ManagementDatagram&)>;

  /// It sends those that are its `concern`, `rounds` times, as nobody is there to hear an answer.
  DisconnectSender(Concern concern, uint32_t rounds)
      : concern_(std::move(concern)), rounds_(rounds) {}

  void add(Descriptor record);
  void clear() noexcept;

  [[nodiscard]] Time deadline() const { return deadline_; }
  void run(roce::ManagementPort& management, Time now);

 private:
  struct PendingRecord {
    Descriptor record;
    Time due{};
    size_t next = 0;
    uint32_t rounds_done = 0;
  };

  /// False at the end of the record.
  bool read_on(PendingRecord& pending, roce::ManagementPort& management) const;

  Time deadline_ = kNever;
  Concern concern_;
  uint32_t rounds_;
  std::list<PendingRecord> pending_;
};

}  // namespace uroce::shared
