// The sockets that hold UDP port 4791.
#pragma once

#include <functional>

#include "pmd/udp/endpoint.h"
#include "pmd/udp/options.h"

namespace uroce::udp {

/// Asks for a buffer, and for the header fields that the Receiver rebuilds.
void prepare_to_receive(const Descriptor& socket, const Options& options) noexcept;

/// Takes the endpoint's port 4791. If the port is taken it shares it, but only while `may_share`
/// says that processes of the same device hold it. Throws Error.
Descriptor open_receive_socket(const Endpoint& endpoint, const Options& options,
                               const std::function<bool()>& may_share = {});

/// How many bytes of packets fit in its buffer.
uint32_t receive_capacity(const Descriptor& socket);

/// How many datagrams the kernel has dropped at it.
uint32_t receive_drops(const Descriptor& socket);

}  // namespace uroce::udp
