// The responder's straight path: SENDs and WRITEs that come in order and go to one ordinary region.
// It stops before anything else, and before every error, which the Responder then meets.
#pragma once

#include "roce/transport/engine.h"
#include "roce/wire/precedent.h"

namespace uroce::roce {

/// Returns how many it executed.
size_t execute_run(Engine& engine, Qp& qp, std::span<const wire::Follower> followers,
                   uint16_t vlan);

}  // namespace uroce::roce
