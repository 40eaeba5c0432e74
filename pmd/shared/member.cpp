#include "pmd/shared/member.h"

namespace uroce::shared {

Member::Member(const std::filesystem::path& device, rings::Mesh::Observer& observer,
               rings::Counters& counters, uint32_t ring_lines)
    : folder(rings::Folder(device).path() / "members"),
      registry(folder),
      ports(folder, "ports"),
      steering(registry),
      mesh(folder, registry, observer, counters, ring_lines, record.fd()) {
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
