// One process's place in a shared device. Destroying it only closes and unmaps, so a forked child
// may do it.
#pragma once

#include "pmd/rings/mesh.h"
#include "pmd/shared/disconnect_record.h"
#include "pmd/shared/open.h"
#include "pmd/shared/steering.h"

namespace uroce::shared {

class Member {
 public:
  /// A forked child gives its parent's `membership.files`. Throws Error.
  Member(const Place& place, rings::Mesh::Observer& observer, rings::Counters& counters,
         uint32_t ring_lines, std::shared_ptr<const rings::DeviceFiles> inherited = nullptr);

  [[nodiscard]] Slot slot() const { return registry.slot(); }

  /// Who gets a frame for one of the device's addresses that is not for a group.
  Slot addressee(Bytes frame, QpNumber qp) {
    return qp == kManagementQp ? steering.addressee(frame) : steering.owner(qp);
  }

  /// The burst's frames have been waiting in this host since then, by the steady clock.
  void begin_burst(Time waiting_since) { waiting_since_ = ShortTime(waiting_since); }

  /// Adds a frame to the burst. False if nobody is there.
  bool put(Slot to, Bytes frame, uint16_t stripped_vlan = 0) {
    rings::TxRing* ring = mesh.tx_ring(to);
    if (ring == nullptr) [[unlikely]] {
      steering.forget(to);
      return false;
    }
    add_to_burst(*ring);
    ring->put(frame, stripped_vlan);
    return true;
  }

  /// For a ring in which a frame is about to be published, which then carries the burst's time.
  void add_to_burst(rings::TxRing& ring) {
    if (std::exchange(ring.is_in_burst, true)) return;
    ring.writer().set_waiting_since(waiting_since_);
    written_.push_back(&ring);
  }

  void end_burst() {
    for (rings::TxRing* ring : written_) {
      ring->is_in_burst = false;
      mesh.flush(*ring);
    }
    written_.clear();
    steering.end_burst();
  }

  rings::Membership membership;
  rings::Registry& registry = membership.registry;
  /// The records of `claims`, and the locks of the CM's bindings.
  rings::LockFile ports;
  Claims claims{registry, ports};
  DisconnectRecord record;
  Steering steering;
  rings::Mesh mesh;

 private:
  /// The TX rings of this burst.
  std::vector<rings::TxRing*> written_;
  ShortTime waiting_since_{};
};

}  // namespace uroce::shared
