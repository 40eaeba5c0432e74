// A shared device on a UDP address. Each of its processes has sockets of its own, so it needs no
// daemon.
#pragma once

#include "pmd/shared/open.h"
#include "pmd/udp/options.h"

namespace uroce::udp {

enum class Use : uint8_t {
  traffic,
  /// Only to read the device's attributes, which takes no UDP port.
  queries,
};

/// `place.udp` must be the name of the options' Endpoint. Throws Error.
std::unique_ptr<shared::Port> open_shared_port(const shared::Place& place, const Options& options,
                                               shared::Log log, Use use);

}  // namespace uroce::udp
