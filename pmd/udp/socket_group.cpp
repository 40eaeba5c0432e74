#include "pmd/udp/socket_group.h"

#include "pmd/kernel/no_cancel.h"

namespace uroce::udp {
namespace {

using rings::Slot;
using shared::kUdpSockets;
using shared::name_of_udp_socket;

/// The group may also hold sockets of processes that are starting, ending or forking.
constexpr size_t kSpareProbes = 4;
constexpr Duration kUpdateRetryInterval = std::chrono::milliseconds(100);

}  // namespace

SocketGroup::SocketGroup(shared::Member& member, const Options& options)
    : member_(member),
      port_(options, [&member] { return member.registry.has_members(kUdpSockets); }) {
  port_.sockets().receiver().on_short_datagram = [this](Bytes data) { return take_probe(data); };
  if (!member_.registry.has_members(kUdpSockets)) publish_index(0);
  member_.registry.enlist(kUdpSockets);
  update(port_.now());
}

std::vector<Slot> SocketGroup::members() const {
  std::vector<Slot> slots;
  member_.registry.find_members(kUdpSockets, slots);
  return slots;
}

void SocketGroup::update(Time now) noexcept {
  const NoCancel no_cancel;
  updated_ = now;
  due_ = kNever;
  try {
    const size_t sockets = members().size();
    if (sockets == 1) return;
    std::vector<sock_filter> program = steering_program(
        member_.claims.permutation(shared::Claims::Numbers::qp), find_routes(sockets), index_);
    if (set_socket_option(port_.sockets().socket().get(), SOL_SOCKET, SO_ATTACH_REUSEPORT_CBPF,
                          sock_fprog{static_cast<uint16_t>(program.size()), program.data()})) {
      send_probes(sockets + kSpareProbes);
    }
  } catch (const std::exception&) {
    request_update(kUpdateRetryInterval);
  }
}

std::vector<BlockRoute> SocketGroup::find_routes(size_t sockets) const {
  std::map<Slot, uint32_t> indices;
  for (uint32_t index = 0; index < sockets + kSpareProbes; ++index) {
    std::vector<Slot> slots;
    member_.registry.find_members(name_of_udp_socket(index), slots);
    for (const Slot slot : slots) indices[slot] = index;
  }
  std::vector<BlockRoute> routes;
  const rings::Name first = shared::Claims::name_of(shared::Claims::Numbers::qp, 0);
  for (const auto& [block, slot] : member_.registry.owners(first, roce::BlockLedger::kBlocks)) {
    if (indices.contains(slot)) routes.push_back({block, indices[slot]});
  }
  return routes;
}

void SocketGroup::send_probes(size_t sockets) {
  const std::vector<IpAddress>& addresses = port_.network().status().addresses;
  // IPv4 is preferred, as the kernel refuses an IPv6 address until it has checked for duplicates.
  auto own = std::ranges::find_if(addresses, &IpAddress::is_v4);
  if (own == addresses.end()) own = std::ranges::find_if_not(addresses, &IpAddress::is_unspecified);
  if (own == addresses.end()) return;
  const sockaddr_storage to = port_.endpoint().socket_address(*own, wire::kRocePort);
  for (uint32_t index = 0; index < sockets; ++index) {
    const IndexProbe probe(index);
    sendto(port_.sockets().socket().get(), &probe, sizeof probe, 0, as_sockaddr(to), sizeof to);
  }
}

// A probe for an index that the group does not have goes to any socket. But a socket's index only
// ever falls, so it is the lowest that any probe has brought.
bool SocketGroup::take_probe(Bytes datagram) noexcept {
  if (datagram.size() != sizeof(IndexProbe)) return false;
  if (const uint32_t index = load<IndexProbe>(datagram.data()); index < index_) {
    try {
      publish_index(index);
      request_update({});
    } catch (const std::exception&) {
      request_update(kUpdateRetryInterval);
    }
  }
  return true;
}

void SocketGroup::publish_index(uint32_t index) {
  member_.registry.enlist(name_of_udp_socket(index));
  if (index_ != kUnknown) member_.registry.release(name_of_udp_socket(index_));
  index_ = index;
}

}  // namespace uroce::udp
