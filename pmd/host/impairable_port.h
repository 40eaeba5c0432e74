// A port whose frames a program may watch, inject and impair.
#pragma once

#include "pmd/host/impairment.h"
#include "pmd/port.h"
#include "roce/base/error.h"

namespace uroce::pmd {

class ImpairablePort : public Port {
 public:
  /// Throws Error if `port` is not one.
  static ImpairablePort& of(Port& port) {
    auto* found = dynamic_cast<ImpairablePort*>(&port);
    if (found == nullptr) refuse(EOPNOTSUPP, "the device is not on a DPDK port or a UDP socket");
    return *found;
  }

  /// Throws Error if a rate is no probability.
  virtual void impair(const Impairment& impairment) = 0;
  /// One for each engine.
  virtual std::vector<HookedLink*> hooked_links() = 0;
};

}  // namespace uroce::pmd
