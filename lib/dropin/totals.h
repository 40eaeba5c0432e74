// A device's counters, summed over all the processes that have used it, in a file of its folder.
#pragma once

#include <infiniband/verbs.h>

#include "lib/dropin/levels.h"

namespace uroce::dropin {

using Counts = std::map<std::string, uint64_t>;

/// The counters of this process's engine.
Counts own_counts(ibv_context* context);

/// One thread of a process at a time may call it. Its functions throw Error.
class Totals {
 public:
  explicit Totals(fs::path folder) : folder_(std::move(folder)) {}

  [[nodiscard]] Counts read() const;

  /// Adds what `own` has gained since the last call that succeeded.
  void contribute(Counts own);

  /// `own` is another process's to contribute, as after a fork.
  void start_from(Counts own);

  void after_fork() noexcept { levels_.after_fork(); }

 private:
  [[nodiscard]] Counts read_sums() const;

  fs::path folder_;
  Levels levels_{folder_};
  Counts contributed_;
};

}  // namespace uroce::dropin
