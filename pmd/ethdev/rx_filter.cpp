#include "pmd/ethdev/rx_filter.h"

#include "roce/wire/frame.h"

namespace uroce::pmd {
namespace {

using wire::Ethernet;
using wire::Ipv4;
using wire::Ipv6;
using wire::Udp;
using wire::VlanTag;

constexpr size_t kLongestHeaders = sizeof(Ethernet) + sizeof(VlanTag) + sizeof(Ipv6) + sizeof(Udp);

bool holds(const uint8_t* field, uint16_t value) {
  return load<uint16_t>(field) == std::bit_cast<uint16_t>(Be16(value));
}

constexpr size_t kPortOffset = offsetof(Udp, destination_port);

[[gnu::always_inline]] inline bool ipv4_may_be_ours(const uint8_t* packet) {
  static_assert(kProtocolIcmp < kProtocolIgmp);
  return packet[offsetof(Ipv4, protocol)] <= kProtocolIgmp ||
         holds(packet + sizeof(Ipv4) + kPortOffset, wire::kRocePort);
}

[[gnu::always_inline]] inline bool other_may_be_ours(const uint8_t* type, size_t size) {
  if (holds(type, wire::kEtherTypeVlan)) type += sizeof(VlanTag);
  const uint8_t* packet = type + sizeof(Be16);
  if (holds(type, wire::kEtherTypeIpv4)) return ipv4_may_be_ours(packet);
  if (!holds(type, wire::kEtherTypeIpv6)) return holds(type, wire::kEtherTypeArp);
  const uint8_t protocol = packet[offsetof(Ipv6, protocol)];
  return size < kLongestHeaders || protocol == kProtocolIcmp6 || protocol == kProtocolHopByHop ||
         holds(packet + sizeof(Ipv6) + kPortOffset, wire::kRocePort);
}

// The only test that the application's own traffic goes through. It may give false positives.
[[gnu::always_inline]] inline bool may_be_ours(const rte_mbuf& mbuf) {
  constexpr size_t kShortest =
      sizeof(Ethernet) + sizeof(VlanTag) + sizeof(Ipv4) + kPortOffset + sizeof(Be16);
  if (mbuf.data_len < kShortest) [[unlikely]] {
    return true;
  }
  const uint8_t* type = data_of(&mbuf) + offsetof(Ethernet, type);
  if (!holds(type, wire::kEtherTypeIpv4)) [[unlikely]] {
    return other_may_be_ours(type, mbuf.data_len);
  }
  return ipv4_may_be_ours(type + sizeof(Be16));
}

std::optional<IpAddress> destination_of(const Frame& frame) {
  if (frame.header.type == wire::kEtherTypeIpv4 && frame.payload.size() >= sizeof(Ipv4)) {
    return IpAddress::from_v4(load<Ipv4>(frame.payload.data()).destination);
  }
  if (frame.header.type != wire::kEtherTypeIpv6 || frame.payload.size() < sizeof(Ipv6)) return {};
  const IpAddress destination = load<Ipv6>(frame.payload.data()).destination;
  return destination.is_v4() ? std::nullopt : std::optional(destination);
}

}  // namespace

RxFilter::RxFilter(OwnNetwork& network, MbufRing& rx_ring)
    : network_(network),
      rx_ring_(rx_ring),
      mac_(network.status().mac),
      scratch_(frame_size_for(network.status().mtu)) {
  addresses_.reserve(wire::kMaxAddresses);
}

size_t RxFilter::filter(std::span<rte_mbuf*> mbufs) {
#pragma GCC unroll 4
  for (auto mbuf = mbufs.begin(); mbuf != mbufs.end(); ++mbuf) {
    if (may_be_ours(**mbuf)) [[unlikely]] {
      return (mbuf - mbufs.begin()) + filter_candidates({mbuf, mbufs.end()});
    }
  }
  return mbufs.size();
}

size_t RxFilter::filter_candidates(std::span<rte_mbuf*> mbufs) {
  NetworkLock lock(network_, std::defer_lock);
  std::array<rte_mbuf*, wire::kBurstSize> ours;
  size_t kept = 0;
  size_t left = 0;
  for (rte_mbuf* mbuf : mbufs) {
    if (!may_be_ours(*mbuf) || !is_ours(*mbuf, lock)) {
      mbufs[left++] = mbuf;
      continue;
    }
    ours[kept++] = mbuf;
    if (kept == ours.size()) keep({ours.data(), std::exchange(kept, 0)});
  }
  keep({ours.data(), kept});
  return left;
}

// ARP, neighbour discovery and ping are shown to the network, but stay the application's.
bool RxFilter::is_ours(const rte_mbuf& mbuf, NetworkLock& lock) {
  const std::optional<Frame> frame = read(mbuf, kLongestHeaders);
  if (!frame) return false;
  const uint16_t type = frame->header.type;
  if (type != wire::kEtherTypeArp) {
    const std::optional<IpAddress> to = destination_of(*frame);
    if (!to || (!to->is_multicast() && !has_address(*to))) return false;
    if (wire::EthernetPayload{frame->payload, type}.is_roce()) {
      if (to->is_multicast() && !lock) lock.lock();
      return !to->is_multicast() || network_.has_joined(*to);
    }
  }
  if (!lock) lock.lock();
  if (const auto whole = read(mbuf, scratch_.size())) network_.overhear(*whole, clock_.now());
  return false;
}

// The start of a frame, if it is for our MAC or a group, and on our VLAN.
std::optional<Frame> RxFilter::read(const rte_mbuf& mbuf, size_t most) {
  const size_t size = std::min<size_t>(mbuf.pkt_len, most);
  if (size < sizeof(Ethernet) + sizeof(VlanTag)) return {};
  const auto* data = static_cast<const uint8_t*>(rte_pktmbuf_read(&mbuf, 0, size, scratch_.data()));
  if (data == nullptr) return {};
  const auto payload = wire::EthernetPayload::of({data, size});
  // Field by field: a copy of all 14 bytes stalls the loads that follow it.
  const Frame frame{
      {load<MacAddress>(data), load<MacAddress>(data + offsetof(Ethernet, source)), payload.type},
      payload.bytes};
  if (frame.header.destination != mac_ && (data[0] & 1) == 0) return {};
  const bool was_stripped = (mbuf.ol_flags & RTE_MBUF_F_RX_VLAN_STRIPPED) != 0;
  if (was_stripped && payload.tagged) return {};
  const uint16_t vlan = was_stripped ? mbuf.vlan_tci : payload.vlan;
  if ((vlan & VlanTag::kIdMask) != network_.vlan_id()) return {};
  return frame;
}

bool RxFilter::has_address(const IpAddress& address) {
  if (network_.epoch() != epoch_) [[unlikely]] {
    const std::lock_guard held(network_);
    epoch_ = network_.epoch();
    addresses_ = network_.status().addresses;
    std::erase(addresses_, IpAddress{});
  }
  return std::ranges::find(addresses_, address) != addresses_.end();
}

void RxFilter::keep(std::span<rte_mbuf*> mbufs) {
  const std::span<rte_mbuf*> refused = mbufs.subspan(rx_ring_.give(mbufs.data(), mbufs.size()));
  if (refused.empty()) return;
  overflows_.store(overflows() + refused.size(), std::memory_order_relaxed);
  free_mbufs(refused);
}

}  // namespace uroce::pmd
