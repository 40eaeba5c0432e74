#include "pmd/shared/member.h"

namespace uroce::shared {

Member::Member(const Place& place, rings::Mesh::Observer& observer, rings::Counters& counters,
               uint32_t ring_lines, std::shared_ptr<const rings::DeviceFiles> inherited)
    : membership(rings::Membership::join([&] { return locate(place); }, std::move(inherited))),
      ports(membership.files->ports),
      steering(registry, claims),
      mesh(membership, observer, counters, ring_lines, record.file()) {
  written_.reserve(rings::kSlotCount);
}

bool Member::turn_to(Slot slot) {
  rings::TxRing* tx_ring = mesh.tx_ring(slot);
  if (tx_ring == nullptr) {
    steering.forget(slot);
    return false;
  }
  std::erase(written_, tx_ring);
  written_.push_back(tx_ring);
  return true;
}

}  // namespace uroce::shared
