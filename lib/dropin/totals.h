// A device's counters, summed over all the processes that have used it, in a file of its folder.
#pragma once

#include <infiniband/verbs.h>

#include "lib/dropin/levels.h"

namespace uroce::dropin {

using Counts = std::map<std::string, uint64_t>;

/// The counters of this process's engine.
Counts own_counts(ibv_context* context);

/// The counters of all the device's processes. Throws Error.
Counts read_totals();

/// This process's share of them. One thread at a time may call it. Its functions throw Error.
class Totals {
 public:
  /// Adds what `own` has gained since the last call that succeeded.
  void contribute(Counts own);

  /// `own` is another process's to contribute, as after a fork.
  void start_from(Counts own);

  void after_fork() noexcept { levels_.after_fork(); }

 private:
  Levels levels_;
  Counts contributed_;
};

}  // namespace uroce::dropin
