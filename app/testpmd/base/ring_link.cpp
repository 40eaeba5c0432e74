#include "app/testpmd/base/ring_link.h"

#include <rte_errno.h>
#include <rte_eth_ring.h>
#include <rte_lcore.h>

#include "roce/base/error.h"

namespace uroce::testpmd {
namespace {

rte_ring* make_ring(const char* name) {
  constexpr unsigned kFrames = 512;
  rte_ring* ring = rte_ring_create(name, kFrames, SOCKET_ID_ANY, RING_F_SP_ENQ | RING_F_SC_DEQ);
  if (ring == nullptr) refuse(rte_errno, "cannot make a ring: ", rte_strerror(rte_errno));
  return ring;
}

uint16_t make_port(const char* name, rte_ring* incoming, rte_ring* outgoing) {
  const int port = rte_eth_from_rings(name, &incoming, 1, &outgoing, 1, rte_socket_id());
  if (port < 0) refuse(rte_errno, "cannot make a ring port: ", rte_strerror(rte_errno));
  return port;
}

}  // namespace

std::array<uint16_t, 2> make_ring_link() {
  rte_ring* forth = make_ring("testpmd_forth");
  rte_ring* back = make_ring("testpmd_back");
  return {make_port("initiator", back, forth), make_port("target", forth, back)};
}

}  // namespace uroce::testpmd
