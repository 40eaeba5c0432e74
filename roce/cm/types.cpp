#include "roce/cm/types.h"

#include "roce/base/error.h"

namespace uroce::cm {

std::string to_string(const SocketAddress& address) {
  return address.ip.is_v4() ? text(address.ip, ":", address.port)
                            : text("[", address.ip, "]:", address.port);
}

bool is_loopback(const IpAddress& address) {
  constexpr IpAddress kIpv6Loopback{{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 1}};
  return address.is_v4() ? address.v4()[0] == 127 : address == kIpv6Loopback;
}

IpAddress wildcard_like(const IpAddress& address) {
  return address.is_v4() ? IpAddress::from_v4({}) : IpAddress{};
}

ibv_ah_attr Path::address_vector() const {
  ibv_ah_attr vector{};
  store(vector.grh.dgid.raw, remote.bytes);
  vector.grh.flow_label = flow_label;
  vector.grh.sgid_index = gid_index;
  vector.grh.hop_limit = kHopLimit;
  vector.grh.traffic_class = traffic_class;
  vector.sl = service_level;
  vector.is_global = 1;
  vector.port_num = kPortNumber;
  return vector;
}

}  // namespace uroce::cm
