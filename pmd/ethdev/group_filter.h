// A port's multicast filter: an exact list for as long as the port takes one, then all groups.
#pragma once

#include <map>

#include "pmd/ethdev/plan.h"

namespace uroce::pmd {

class GroupFilter {
 public:
  GroupFilter(const Plan& plan, bool pass_all) : plan_(plan), pass_all_(pass_all) {}

  /// Throws Error if the port refuses, and is then as it was.
  void add(const MacAddress& group);
  void remove(const MacAddress& group);

  /// For a process that is about to give up its privileges. Where the kernel holds the filter, this
  /// passes all groups from now on: mlx5 rebuilds all its receive rules at each change, and without
  /// privileges would be left with none.
  void freeze();

  /// For a port that has started: sets the filter, which the port may have lost. Throws Error.
  void resume();
  /// For a port that is stopping: changes wait for resume().
  void suspend() { live_ = false; }

 private:
  /// Returns 0 or a negative errno.
  int apply();

  const Plan& plan_;
  bool pass_all_;
  bool frozen_ = false;
  bool live_ = false;
  bool passing_all_ = false;
  std::map<MacAddress, uint32_t> groups_;
};

}  // namespace uroce::pmd
