#include "roce/cm/host.h"

#include <algorithm>
#include <cerrno>

#include "roce/wire/headers.h"

namespace uroce::cm {

void Host::send(const Path& path, const Mad& mad) {
  ++counters.sent;
  sender.send({path.local, path.remote, path.traffic_class, mad});
}

std::optional<ibv_mtu> Host::path_mtu(const Path& path) const {
  const uint32_t largest = network.route_mtu(path.local, path.remote);
  for (const ibv_mtu mtu : {IBV_MTU_4096, IBV_MTU_2048, IBV_MTU_1024, IBV_MTU_512, IBV_MTU_256}) {
    if ((128U << mtu) + wire::kMtuOverhead <= largest) return mtu;
  }
  return {};
}

bool Host::owns(const IpAddress& address) const { return path(address, {}).has_value(); }

std::optional<Path> Host::path(const IpAddress& local, const IpAddress& remote) const {
  const auto& addresses = network.status().addresses;
  const auto found = std::ranges::find(addresses, local);
  if (local.is_unspecified() || found == addresses.end()) return {};
  return Path{.local = local,
              .remote = remote,
              .gid_index = static_cast<uint8_t>(found - addresses.begin())};
}

int Host::why_unreachable(const IpAddress& remote) const {
  return network.source_for(remote) ? EHOSTUNREACH : ENETUNREACH;
}

std::optional<IpAddress> Host::any_address(const IpAddress& like) const {
  std::optional<IpAddress> other_family;
  for (const IpAddress& address : network.status().addresses) {
    if (address.is_unspecified()) continue;
    if (address.is_v4() == like.is_v4()) return address;
    if (!other_family) other_family = address;
  }
  return other_family;
}

}  // namespace uroce::cm
