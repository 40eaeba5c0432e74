#include "roce/transport/path.h"

#include <algorithm>

#include "roce/wire/link.h"

namespace uroce::roce {
namespace {

/// The same from both ends, so that a connection takes one route. Linux mixes them the same way.
uint32_t flow_label_of(QpNumber local, QpNumber remote) {
  uint64_t mixed = uint64_t{value_of(local)} * value_of(remote);
  mixed ^= mixed >> 20;
  mixed ^= mixed >> 40;
  return mixed & 0xFFFFF;
}

uint16_t source_port_of(uint32_t flow_label) {
  return static_cast<uint16_t>(0xC000 | ((flow_label & 0x3FFF) ^ (flow_label >> 14)));
}

/// Programs written for InfiniBand pass 0 or 1, and Linux puts the route's limit in their place.
uint8_t hop_limit_of(const AddressVector& vector) {
  constexpr uint8_t kRouted = 64;
  if (vector.hop_limit > 1) return vector.hop_limit;
  return vector.destination.is_multicast() ? 1 : kRouted;
}

}  // namespace

void Path::set(const AddressVector& vector, const IpAddress& source) {
  vector_ = vector;
  epoch_ = 0;
  is_v4_ = vector.destination.is_v4();
  write_ip_header(source.is_v4() == is_v4_ ? source : IpAddress{}, 0);
}

bool Path::resolve(wire::Network& network, const Flow& flow, Time now) {
  const uint32_t epoch = network.epoch();
  const IpAddress local = source();
  const wire::NextHop hop = network.next_hop(local, vector_.destination, now);

  const uint16_t type = is_v4_ ? wire::kEtherTypeIpv4 : wire::kEtherTypeIpv6;
  const wire::NetworkStatus& status = network.status();
  uint8_t* end = store(headers_.data(), wire::Ethernet{hop.mac, status.mac,
                                                       hop.vlan_id ? wire::kEtherTypeVlan : type});
  is_tagged_ = hop.vlan_id.has_value();
  store(end, is_tagged_ ? wire::VlanTag{*hop.vlan_id, type}
                        : load<wire::VlanTag>(end - sizeof(wire::VlanTag)));
  const size_t link_size = is_tagged_ ? kIpOffset : sizeof(wire::Ethernet);

  const uint32_t label =
      vector_.flow_label != 0 ? vector_.flow_label : flow_label_of(flow.local, flow.remote);
  end = write_ip_header(local, label);
  end = store(end, wire::Udp{source_port_of(label), wire::kRocePort});
  const int ecn = flow.ecn_capable ? wire::kEcnCapable : vector_.traffic_class & wire::kEcnMask;
  set_class(static_cast<uint8_t>((vector_.traffic_class & ~wire::kEcnMask) | ecn),
            vector_.service_level & 7);
  header_size_ = link_size + (end - &headers_[kIpOffset]);

  const size_t limit = std::min<size_t>(link_size + status.mtu, wire::kMaxFrameSize);
  frame_limit_ = hop.state == wire::NextHop::State::resolved ? limit : 0;
  epoch_ = hop.state == wire::NextHop::State::pending ? 0 : epoch;
  return !is_pending();
}

uint8_t* Path::write_ip_header(const IpAddress& source, uint32_t flow_label) {
  uint8_t* to = &headers_[kIpOffset];
  if (!is_v4_) {
    return store(to, wire::Ipv6{.version_class_flow = 6U << 28 | flow_label,
                                .protocol = wire::kProtocolUdp,
                                .hop_limit = hop_limit_of(vector_),
                                .source = source,
                                .destination = vector_.destination});
  }
  return store(to, wire::Ipv4{.hop_limit = hop_limit_of(vector_),
                              .protocol = wire::kProtocolUdp,
                              .source = source.v4(),
                              .destination = vector_.destination.v4()});
}

void Path::set_class(uint8_t traffic_class, uint8_t priority) {
  if (is_tagged_) {
    uint8_t* control = &headers_[sizeof(wire::Ethernet)];
    const int id = load<Be16>(control) & wire::VlanTag::kIdMask;
    store(control, Be16(static_cast<uint16_t>(priority << wire::VlanTag::kPriorityShift | id)));
  }
  uint8_t* ip = &headers_[kIpOffset];
  if (is_v4_) {
    ip[offsetof(wire::Ipv4, traffic_class)] = traffic_class;
    ipv4_checksum_ =
        raw(Be16(wire::checksum_finish(wire::checksum_add(0, {ip, sizeof(wire::Ipv4)}))));
  } else {
    store(ip, Be32((load<Be32>(ip) & 0xF00FFFFF) | uint32_t{traffic_class} << 20));
  }
}

}  // namespace uroce::roce
