#include "pmd/udp/endpoint.h"

#include <ifaddrs.h>
#include <linux/ethtool.h>
#include <linux/sockios.h>
#include <net/if.h>
#include <sys/ioctl.h>

#include <algorithm>
#include <memory>

#include "pmd/host/settings.h"
#include "pmd/kernel/sockaddr.h"

namespace uroce::udp {
namespace {

/// IFF_LOWER_UP, which <net/if.h> lacks. IFF_RUNNING can lag a second behind the carrier.
constexpr unsigned kCarrier = 1U << 16;
constexpr uint32_t kLoopbackIndex = 1;
constexpr pmd::Prefix kLoopbackNetwork{{{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xFF, 0xFF, 127}}, 8};

struct InterfaceEntry {
  /// Without the label that an IPv4 address may add, as in eth0:1.
  std::string name;
  unsigned flags;
  /// None in the entry for the interface itself.
  std::optional<IpAddress> address;
};

std::optional<std::vector<InterfaceEntry>> list_interfaces() {
  ifaddrs* first = nullptr;
  if (getifaddrs(&first) != 0) return std::nullopt;
  const std::unique_ptr<ifaddrs, void (*)(ifaddrs*)> owner(first, freeifaddrs);
  std::vector<InterfaceEntry> entries;
  for (const ifaddrs* entry = first; entry != nullptr; entry = entry->ifa_next) {
    const std::string_view label = entry->ifa_name;
    entries.push_back(
        {std::string(label.substr(0, label.find(':'))), entry->ifa_flags, ip_of(entry->ifa_addr)});
  }
  return entries;
}

/// 0 if there is none. if_nametoindex() would give that for a lack of descriptors too.
uint32_t index_of_interface(std::string_view name) {
  const Descriptor socket = open_udp_socket(AF_INET);
  if (!socket.is_open()) refuse_with_errno("cannot open a UDP socket");
  ifreq request{};
  name.copy(request.ifr_name, IFNAMSIZ - 1);
  const bool found = name.size() < IFNAMSIZ && ioctl(socket.get(), SIOCGIFINDEX, &request) == 0;
  return found ? request.ifr_ifindex : 0;
}

uint32_t megabits_per_second(const Descriptor& socket, ifreq request) {
  constexpr uint32_t kOfVirtualInterface = 100'000;
  ethtool_cmd settings{.cmd = ETHTOOL_GSET};
  request.ifr_data = reinterpret_cast<char*>(&settings);
  const auto speed = static_cast<int32_t>(
      ioctl(socket.get(), SIOCETHTOOL, &request) == 0 ? ethtool_cmd_speed(&settings) : 0);
  return speed > 0 ? speed : kOfVirtualInterface;
}

}  // namespace

Descriptor open_udp_socket(int family) noexcept {
  return Descriptor(socket(family, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
}

Endpoint::Endpoint(std::string_view name) {
  if (const auto address = IpAddress::parse(name.substr(0, name.find('%')))) {
    find_address(name, *address);
    return;
  }
  name_ = name;
  interface_index_ = index_of_interface(name);
  if (interface_index_ == 0) {
    refuse(ENODEV, pmd::in_quotes(name),
           " is neither an interface nor a plain IP address: ", "`ip address` lists both");
  }
  if (!open_udp_socket(AF_INET6).is_open() && errno == EAFNOSUPPORT) family_ = AF_INET;
}

void Endpoint::find_address(std::string_view name, const IpAddress& address) {
  if (!pmd::is_unicast(address)) {
    refuse(EINVAL, address, " is not the address of a single host: name one, or an interface");
  }
  address_ = address;
  family_ = family_of(address);
  const size_t percent = name.find('%');
  const std::string_view zone = percent == std::string_view::npos ? "" : name.substr(percent + 1);
  const auto entries = list_interfaces();
  if (!entries) refuse_with_errno("cannot list this host's addresses");
  const auto entry = std::ranges::find_if(*entries, [&](const InterfaceEntry& one) {
    return one.address == address && (zone.empty() || one.name == zone);
  });
  name_ = to_string(address);
  if (entry != entries->end()) {
    interface_index_ = index_of_interface(entry->name);
    if (pmd::is_link_local(address)) name_ += "%" + entry->name;
  } else if (kLoopbackNetwork.covers(address)) {
    interface_index_ = kLoopbackIndex;
  } else {
    refuse(EADDRNOTAVAIL, pmd::in_quotes(name),
           " is not an address of this host: ", "`ip address` lists those that are");
  }
}

std::optional<wire::NetworkStatus> Endpoint::read_status() const {
  const Descriptor socket = open_udp_socket(AF_INET);
  const auto entries = list_interfaces();
  if (!socket.is_open() || !entries) return std::nullopt;
  wire::NetworkStatus status{.interface_index = interface_index_};
  ifreq request{};
  request.ifr_ifindex = static_cast<int>(interface_index_);
  // An interface that has been deleted is down and has no address.
  if (ioctl(socket.get(), SIOCGIFNAME, &request) != 0) return status;
  if (ioctl(socket.get(), SIOCGIFMTU, &request) != 0) return status;
  status.mtu = std::min<uint32_t>(request.ifr_mtu, kMaxMtu);
  status.megabits_per_second = megabits_per_second(socket, request);
  for (const InterfaceEntry& entry : *entries) {
    if (entry.name != request.ifr_name) continue;
    status.link_up = (entry.flags & kCarrier) != 0;
    if (entry.address && (!address_ || entry.address == address_)) {
      status.addresses.push_back(*entry.address);
    }
  }
  if (address_ && kLoopbackNetwork.covers(*address_)) status.addresses = {*address_};
  return status;
}

Descriptor Endpoint::open_socket() const {
  Descriptor socket = open_udp_socket(family_);
  if (!socket.is_open()) refuse_with_errno("cannot open a UDP socket");
  if (address_) return socket;
  set_socket_option(socket.get(), IPPROTO_IPV6, IPV6_V6ONLY, 0);
  if (!set_socket_option(socket.get(), SOL_SOCKET, SO_BINDTOIFINDEX, interface_index_)) {
    refuse_with_errno("cannot tie a socket to ", name_,
                      " (before Linux 5.7 that needs a privilege: name an address instead)");
  }
  return socket;
}

bool Endpoint::bind(const Descriptor& socket, uint16_t port) const noexcept {
  const IpAddress any = family_ == AF_INET ? IpAddress::from_v4({}) : IpAddress{};
  const sockaddr_storage local = socket_address(address_.value_or(any), port);
  return ::bind(socket.get(), as_sockaddr(local), sizeof local) == 0;
}

sockaddr_storage Endpoint::socket_address(const IpAddress& address, uint16_t port) const {
  // The kernel ignores the scope of an address that has none.
  return to_sockaddr(address, port, interface_index_);
}

}  // namespace uroce::udp
