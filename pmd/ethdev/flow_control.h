// IEEE 802.3x pause frames, and 802.1Qbb priority flow control (PFC).
#pragma once

#include "pmd/ethdev/plan.h"

namespace uroce::pmd {

/// Sets what `options` asks for on a started port. Throws Error if the port cannot.
void set_flow_control(const Plan& plan, const EthdevOptions& options);

}  // namespace uroce::pmd
