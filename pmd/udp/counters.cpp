#include "pmd/udp/counters.h"

namespace uroce::udp {

void Counters::append_to(std::vector<pmd::NamedCount>& counts, uint64_t buffer_drops) const {
  pmd::Counters::append_to(counts);
  counts.insert(counts.end(), {
                                  {"udp_tx_datagrams", udp_tx_datagrams},
                                  {"udp_rx_datagrams", udp_rx_datagrams},
                                  {"udp_rx_id_solved", udp_rx_id_solved},
                                  {"udp_rx_nat", udp_rx_nat},
                                  {"udp_rx_buffer_drops", buffer_drops},
                                  {"udp_passed_on", udp_passed_on},
                                  {"udp_too_big", udp_too_big},
                                  {"udp_firewall", udp_firewall},
                                  {"udp_port_unreachable", udp_port_unreachable},
                                  {"udp_host_unreachable", udp_host_unreachable},
                                  {"udp_tx_errors", udp_tx_errors},
                              });
}

}  // namespace uroce::udp
