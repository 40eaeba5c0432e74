// All that a device needs from below. This header is free of DPDK, as not every port uses it.
#pragma once

#include <vector>

#include "roce/wire/link.h"
#include "roce/wire/network.h"

namespace uroce::pmd {

/// The clock that the processes of a host share. A port may have another.
inline Time steady_now() { return Time(std::chrono::steady_clock::now().time_since_epoch()); }

struct NamedCount {
  /// Terminated, and alive for as long as the program runs.
  const char* name;
  uint64_t value;
};

/// How a thread with nothing to do may wait for frames.
struct Rest {
  /// Becomes readable when one arrives; -1 if the port cannot tell.
  int fd = -1;
  /// When to poll again in any case.
  Time until = kNever;
};

class Port {
 public:
  virtual ~Port() = default;

  /// Gives the engine the RoCE frames that are addressed to this port, and no others.
  virtual wire::Link& link() = 0;
  /// One for each engine, link() first. Any RoCE frame may come up on any of them.
  virtual std::vector<wire::Link*> links() { return {&link()}; }
  /// The NUMA node for an engine's state, or -1 for any.
  [[nodiscard]] virtual int node_of(size_t /*engine*/) const { return -1; }
  virtual wire::Network& network() = 0;
  /// The port that this one adds a stage to, or else itself.
  virtual Port& underlying() { return *this; }

  /// Never goes back. Any thread may call it.
  [[nodiscard]] virtual Time now() const = 0;

  /// Asks for a wake-up at the next frame. The request stands, whoever polls meanwhile, until the
  /// descriptor has become readable; the next call clears that. If a frame is waiting already,
  /// `until` is `now`.
  virtual Rest rest(Time /*now*/) { return {}; }

  /// Whether the port's own allocator keeps all of this memory mapped, readable and writable.
  /// Any thread may call it.
  [[nodiscard]] virtual bool owns_memory(const void* /*start*/, size_t /*size*/) const {
    return false;
  }

  virtual void append_counters(std::vector<NamedCount>& counts) const = 0;
};

}  // namespace uroce::pmd
