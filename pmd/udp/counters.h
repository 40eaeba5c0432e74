// What a UDP port counts, and the log lines that explain its failures.
#pragma once

#include "pmd/host/counters.h"
#include "pmd/udp/options.h"
#include "roce/base/error.h"

namespace uroce::udp {

/// doc/counters.md says what each means.
struct Counters : pmd::Counters {
  explicit Counters(Log log) : log_(log) {}

  uint64_t udp_tx_datagrams = 0;
  uint64_t udp_rx_datagrams = 0;
  uint64_t udp_rx_id_solved = 0;
  uint64_t udp_rx_nat = 0;
  uint64_t udp_passed_on = 0;
  uint64_t udp_too_big = 0;
  uint64_t udp_firewall = 0;
  uint64_t udp_port_unreachable = 0;
  uint64_t udp_host_unreachable = 0;
  uint64_t udp_tx_errors = 0;

  /// The kernel keeps the count of `buffer_drops`.
  void append_to(std::vector<pmd::NamedCount>& counts, uint64_t buffer_drops) const;

  /// Counts a failure. The first of its kind is also logged, with the text that `describe` returns.
  void count_failure(uint64_t Counters::* counter, const auto& describe) noexcept {
    if ((this->*counter)++ != 0) return;
    try {
      log_(describe());
    } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): the counter remains
    }
  }

 private:
  Log log_;
};

}  // namespace uroce::udp
