#include "pmd/host/counters.h"

#include <array>

namespace uroce::pmd {

void Counters::append_to(std::vector<NamedCount>& counts) const {
  const auto all = std::to_array<NamedCount>({
      {"link_downed", link_downed},
      {"port_resets", port_resets},
      {"loopback_packets", loopback_packets},
      {"tx_discards", tx_discards},
      {"tx_control_drops", tx_control_drops},
      {"rx_other_mac", rx_other_mac},
      {"rx_other_vlan", rx_other_vlan},
      {"rx_other_address", rx_other_address},
      {"rx_other_protocol", rx_other_protocol},
      {"rx_own_frames", rx_own_frames},
      {"rx_bad_header", rx_bad_header},
      {"rx_bad_checksum", rx_bad_checksum},
      {"rx_oversize", rx_oversize},
      {"neighbour_requests", neighbour_requests},
      {"neighbour_failures", neighbour_failures},
      {"neighbour_table_full", neighbour_table_full},
      {"address_conflicts", address_conflicts},
      {"echo_replies", echo_replies},
      {"group_reports", group_reports},
      {"tap_to_kernel", tap_to_kernel},
      {"tap_from_kernel", tap_from_kernel},
      {"tap_drops", tap_drops},
      {"impair_lost", impair_lost},
      {"impair_duplicated", impair_duplicated},
      {"impair_reordered", impair_reordered},
      {"impair_corrupted", impair_corrupted},
  });
  static_assert(sizeof all / sizeof(NamedCount) == sizeof(Counters) / sizeof(uint64_t));
  counts.insert(counts.end(), all.begin(), all.end());
}

}  // namespace uroce::pmd
