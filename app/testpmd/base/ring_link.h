#pragma once

#include <array>
#include <cstdint>

namespace uroce::testpmd {

/// Makes two ethdev ports that are wired to each other, and returns their ids. Their rings last
/// until the EAL ends. Throws Error.
std::array<uint16_t, 2> make_ring_link();

}  // namespace uroce::testpmd
