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

}  // namespace uroce::shared
