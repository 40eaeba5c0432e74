// One process's place in a shared device. Destroying it only closes and unmaps, so a forked child
// may do it.
#pragma once

#include "pmd/rings/mesh.h"
#include "pmd/shared/disconnect_record.h"
#include "pmd/shared/steering.h"

namespace uroce::shared {

class Member {
 public:
  /// Throws Error.
  Member(const std::filesystem::path& device, rings::Mesh::Observer& observer,
         rings::Counters& counters, uint32_t ring_lines);

  [[nodiscard]] Slot slot() const { return registry.slot(); }

  /// Who gets a frame for one of the device's addresses that is not for a group.
  Slot addressee(Bytes frame, QpNumber qp) {
    return qp == kManagementQp ? steering.addressee(frame) : steering.owner(qp);
  }

  /// Adds a frame to the burst. False if nobody is there.
  bool put(Slot to, Bytes frame, uint16_t stripped_vlan = 0) {
    if (written_.empty() || written_.back()->slot() != to) {
      if (!turn_to(to)) return false;
    }
    written_.back()->put(frame, stripped_vlan);
    return true;
  }

  void end_burst() {
    for (rings::TxRing* tx_ring : written_) mesh.flush(*tx_ring);
    written_.clear();
    steering.end_burst();
  }

  rings::Folder folder;
  rings::Registry registry;
  /// The CM's bindings. They may be many, and each lock slows the search for the others in its
  /// file.
  rings::LockFile ports;
  DisconnectRecord record;
  Steering steering;
  rings::Mesh mesh;

 private:
  bool turn_to(Slot slot);

  /// The TX rings of this burst, each once, and the latest last.
  std::vector<rings::TxRing*> written_;
};

}  // namespace uroce::shared
