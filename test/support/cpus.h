// Which CPUs the test's thread runs on.
#pragma once

#include <sched.h>

#include <vector>

#include "test/support/check.h"

namespace uroce::test {

inline cpu_set_t affinity() {
  cpu_set_t allowed;
  CHECK_EQ(sched_getaffinity(0, sizeof allowed, &allowed), 0);
  return allowed;
}

inline std::vector<int> allowed_cpus() {
  const cpu_set_t allowed = affinity();
  std::vector<int> cpus;
  for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
    if (CPU_ISSET(cpu, &allowed)) cpus.push_back(cpu);
  }
  return cpus;
}

/// Keeps the thread on one CPU for as long as it lives.
class PinnedTo {
 public:
  explicit PinnedTo(int cpu) {
    cpu_set_t one{};
    CPU_SET(cpu, &one);
    CHECK_EQ(sched_setaffinity(0, sizeof one, &one), 0);
  }
  PinnedTo(const PinnedTo&) = delete;
  PinnedTo& operator=(const PinnedTo&) = delete;
  ~PinnedTo() { sched_setaffinity(0, sizeof before_, &before_); }

 private:
  cpu_set_t before_ = affinity();
};

}  // namespace uroce::test
