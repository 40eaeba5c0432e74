// Running out of something at a chosen point, in the calls of the library and nowhere else.
#pragma once

#include <sys/resource.h>

#include <cstdint>

namespace uroce::test {

enum class Resource : uint8_t {
  /// From the chosen allocation to the end of its call, operator new fails.
  heap,
  /// The same, for DPDK's heap and memory zones, and so its pools and rings.
  dpdk_memory,
  /// So many may be opened, until relieve().
  descriptors,
};

/// One at a time.
class Shortage {
 public:
  Shortage(Resource resource, int64_t successes);
  Shortage(const Shortage&) = delete;
  Shortage& operator=(const Shortage&) = delete;
  ~Shortage() { relieve(); }

  template <class Call>
  auto during(const Call& call) {
    arm();
    const auto result = call();
    disarm();
    return result;
  }

  /// Ends it, if it has struck.
  void relieve();
  /// For descriptors, whether it may have.
  [[nodiscard]] bool has_struck() const;
  void note_failure() { has_failed_a_call_ = true; }
  [[nodiscard]] bool has_failed_a_call() const { return has_failed_a_call_; }
  /// The errno that a call which fails for it should give.
  [[nodiscard]] int error() const;

 private:
  void arm() const;
  void disarm();

  Resource resource_;
  rlimit usual_limit_{};
  bool is_over_ = false;
  bool has_failed_a_call_ = false;
};

int64_t dpdk_bytes_in_use();

}  // namespace uroce::test
