// Conversions between sockaddr and cm::SocketAddress.
#pragma once

#include <sys/socket.h>

#include <string_view>

#include "roce/cm/types.h"

namespace uroce::lib {

/// Throws Error for a null address, and for a family other than IPv4 and IPv6.
cm::SocketAddress read_sockaddr(const sockaddr* address, std::string_view name);

sockaddr_storage to_sockaddr(const cm::SocketAddress& address);

}  // namespace uroce::lib
