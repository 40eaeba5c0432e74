// Keeps DPDK's AF_PACKET driver from disturbing an interface that the kernel also uses.
#pragma once

#include <cstdint>
#include <functional>
#include <set>

namespace uroce::pmd {

/// The descriptors of this process's AF_PACKET sockets on an interface.
std::set<int> packet_sockets_on(uint32_t interface_index);

/// Keeps all but incoming RoCE frames out of the socket's ring, which a TCP stream would otherwise
/// fill, and lets `ring_size` bytes be on their way out. The socket works without either.
void tune_for_roce(int socket, uint32_t ring_size);

/// Runs `call` on a thread whose attempts to set an interface's flags or MAC do nothing.
///
/// At each start ethdev writes back the port's MAC and turns promiscuous mode off. On a kernel
/// interface that flushes the neighbour table, undoes the administrator's setting, and fails
/// without CAP_NET_ADMIN.
int without_changing_interfaces(const std::function<int()>& call);

}  // namespace uroce::pmd
