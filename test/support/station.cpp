#include "test/support/station.h"

#include <algorithm>

#include "roce/base/error.h"
#include "roce/wire/inet.h"
#include "test/support/fabric.h"

namespace uroce::test {
namespace {

constexpr size_t kTaggedHeaderSize = sizeof(wire::Ethernet) + sizeof(wire::VlanTag);
constexpr size_t kShortestFrame = 60;
/// What an unused buffer holds, so that a byte that the sender forgot to write shows.
constexpr uint8_t kStaleByte = 0xA5;

class StationPort final : public pmd::Port {
 public:
  StationPort(Station& station, const Fabric& fabric) : station_(station), fabric_(fabric) {}

  wire::Link& link() override { return station_; }
  wire::Network& network() override { return station_; }
  [[nodiscard]] Time now() const override { return fabric_.now(); }
  void append_counters(std::vector<pmd::NamedCount>& /*counts*/) const override {}

 private:
  Station& station_;
  const Fabric& fabric_;
};

std::optional<wire::VlanTag> tag_of(const Frame& frame) {
  if (frame.size() < kTaggedHeaderSize) return std::nullopt;
  if (load<wire::Ethernet>(frame.data()).type != wire::kEtherTypeVlan) return std::nullopt;
  return load<wire::VlanTag>(&frame[sizeof(wire::Ethernet)]);
}

Bytes datagram_of(const Frame& frame) {
  const size_t header = tag_of(frame) ? kTaggedHeaderSize : sizeof(wire::Ethernet);
  return Bytes(frame).subspan(std::min(header, frame.size()));
}

std::optional<IpAddress> destination_of(const Frame& frame) {
  const Bytes datagram = datagram_of(frame);
  if (datagram.size() < sizeof(wire::Ipv4)) return std::nullopt;
  const uint16_t type = load<Be16>(datagram.data() - sizeof(Be16));
  if (type == wire::kEtherTypeIpv4) {
    return IpAddress::from_v4(load<wire::Ipv4>(datagram.data()).destination);
  }
  if (type != wire::kEtherTypeIpv6 || datagram.size() < sizeof(wire::Ipv6)) return std::nullopt;
  return load<wire::Ipv6>(datagram.data()).destination;
}

}  // namespace

void mark_congestion(Frame& frame) {
  uint8_t* ip = &frame[frame.size() - datagram_of(frame).size()];
  const bool v4 = ip[0] >> 4 == 4;
  const int field = v4 ? wire::kEcnMask : wire::kEcnMask << 4;
  if ((ip[1] & field) == 0) return;
  ip[1] |= field;
  if (!v4) return;
  uint8_t* checksum = ip + offsetof(wire::Ipv4, checksum);
  store(checksum, Be16{});
  store(checksum, Be16(wire::checksum_finish(wire::checksum_add(0, {ip, sizeof(wire::Ipv4)}))));
}

Station::Station(Fabric& fabric, uint16_t number, const StationConfig& config)
    : fabric_(fabric), config_(config), marking_(number) {
  const auto high = static_cast<uint8_t>(number >> 8);
  const auto low = static_cast<uint8_t>(number);
  status_.link_up = true;
  status_.mtu = config.mtu;
  status_.megabits_per_second = config.megabits_per_second * (config.overstates_speed ? 4 : 1);
  status_.mac = {{2, 0, 0, 0, high, low}};
  status_.addresses = {
      IpAddress::link_local(status_.mac),
      IpAddress::from_v4({198, 18, high, low}),
      IpAddress{{0x20, 0x01, 0x0D, 0xB8, 0, 0, 0, 0, 0, 0, 0, 0, 0, high, 0, low}},
  };
}

std::unique_ptr<pmd::Port> Station::port() { return std::make_unique<StationPort>(*this, fabric_); }

bool Station::has_address(const IpAddress& address) const {
  return address != IpAddress{} && std::ranges::count(status_.addresses, address) != 0;
}

void Station::set_link_up(bool up) {
  status_.link_up = up;
  advance_epoch();
}

void Station::set_mtu(uint32_t mtu) {
  status_.mtu = mtu;
  advance_epoch();
}

void Station::set_address(size_t gid, const IpAddress& address) {
  status_.addresses.resize(std::max(status_.addresses.size(), gid + 1));
  status_.addresses[gid] = address;
  advance_epoch();
}

void Station::set_neighbour(const IpAddress& address, wire::NextHop::State state) {
  neighbours_[address] = state;
  advance_epoch();
}

void Station::inject(Frame frame, Duration delay) {
  arrivals_.emplace(fabric_.now() + delay, std::move(frame));
}

Time Station::next_news() const {
  if (polled_epoch_ != epoch()) return fabric_.now();
  return arrivals_.empty() ? kNever : arrivals_.begin()->first;
}

std::span<const wire::RxFrame> Station::receive(Time now) {
  if (stall_ != Duration{}) fabric_.advance_to(now += std::exchange(stall_, {}));
  polled_epoch_ = epoch();
  received_.clear();
  rx_burst_.clear();
  while (!arrivals_.empty() && arrivals_.begin()->first <= now &&
         received_.size() < wire::kBurstSize) {
    Frame frame = std::move(arrivals_.extract(arrivals_.begin()).mapped());
    if (takes(frame)) received_.push_back(std::move(frame));
  }
  for (Frame& frame : received_) rx_burst_.push_back(present(frame));
  return rx_burst_;
}

// A frame too broken to name its destination goes up, for the engine to judge.
bool Station::takes(const Frame& frame) const {
  const std::optional<IpAddress> destination = destination_of(frame);
  return !destination || has_address(*destination) || has_joined(*destination);
}

wire::RxFrame Station::present(Frame& frame) const {
  wire::RxFrame rx;
  if (const auto tag = tag_of(frame); tag && config_.strips_vlan) {
    const auto start = frame.begin() + offsetof(wire::Ethernet, type);
    frame.erase(start, start + sizeof(wire::VlanTag));
    rx.stripped_vlan = tag->control;
    rx.vlan_stripped = true;
  }
  rx.data = frame.data();
  rx.size = static_cast<uint32_t>(frame.size());
  return rx;
}

std::span<wire::TxFrame> Station::reserve() {
  while (!departures_.empty() && departures_.front() <= fabric_.now()) departures_.pop_front();
  const size_t room =
      std::min({config_.tx_ring - departures_.size(), burst_limit_, wire::kBurstSize});
  tx_burst_.resize(fabric_.buffers_granted(room));
  for (size_t i = 0; i < tx_burst_.size(); ++i) {
    tx_buffers_[i].resize(status_.mtu + kTaggedHeaderSize, kStaleByte);
    tx_burst_[i] = {.data = tx_buffers_[i].data()};
  }
  return tx_burst_;
}

void Station::transmit(size_t count, Time now) {
  if (count > tx_burst_.size()) refuse(EINVAL, "sent more frames than were reserved");
  for (const wire::TxFrame& tx : std::span(tx_burst_).first(count)) {
    if (tx.size > status_.mtu + kTaggedHeaderSize) refuse(EMSGSIZE, "sent a frame above the MTU");
    Frame frame(tx.data, tx.data + tx.size);
    std::fill_n(tx.data, tx.size, kStaleByte);
    if (frame.size() < kShortestFrame) frame.resize(kShortestFrame);
    fabric_.send(*this, std::move(frame), now);
  }
  tx_burst_.clear();
}

Duration Station::time_on_cable(size_t frame_size) const {
  return Duration((frame_size + wire::kFramingBytes) * 8000 / config_.megabits_per_second);
}

Time Station::queue_for_cable(const Frame& frame, Time now) {
  const Time start = departures_.empty() ? now : std::max(now, departures_.back());
  return departures_.emplace_back(start + time_on_cable(frame.size()));
}

size_t Station::queued_bytes(Time at) const {
  return static_cast<size_t>(std::max(downlink_free_ - at, Duration{}).count()) *
         config_.megabits_per_second / 8000;
}

std::optional<Time> Station::queue_at_switch(size_t frame_size, Time at) {
  if (queued_bytes(at) + frame_size > config_.queue_bytes) return std::nullopt;
  return downlink_free_ = std::max(at, downlink_free_) + time_on_cable(frame_size);
}

void Station::forward(Frame frame, Time at) {
  std::optional<uint16_t> vlan_id;
  if (const auto tag = tag_of(frame)) vlan_id = tag->control & wire::VlanTag::kIdMask;
  if (!status_.link_up || vlan_id != config_.vlan_id || datagram_of(frame).size() > status_.mtu) {
    return;
  }
  const size_t queued = queued_bytes(at);
  if (!queue_at_switch(frame.size(), at)) return;
  if (queued > config_.marking_bytes) {
    const double excess =
        static_cast<double>(queued) / static_cast<double>(config_.marking_bytes) - 1;
    if (excess >= 3 || marking_.chance(excess / 30)) mark_congestion(frame);
  }
  arrivals_.emplace_hint(arrivals_.end(), downlink_free_ + config_.latency, std::move(frame));
}

wire::NextHop Station::next_hop(const IpAddress& /*source*/, const IpAddress& destination,
                                Time /*now*/) {
  using enum wire::NextHop::State;
  if (const auto set = neighbours_.find(destination);
      set != neighbours_.end() && set->second != resolved) {
    return {.state = set->second};
  }
  if (destination.is_multicast()) return {resolved, destination.multicast_mac(), config_.vlan_id};
  const Station* owner = fabric_.owner_of(destination);
  if (owner == nullptr) return {.state = unreachable};
  return {resolved, owner->mac(), config_.vlan_id};
}

std::optional<IpAddress> Station::source_for(const IpAddress& destination) {
  if (has_address(destination)) return destination;
  const auto link_local = [](const IpAddress& address) { return address.bytes[0] == 0xFE; };
  for (const IpAddress& ours : status_.addresses) {
    if (has_address(ours) && ours.is_v4() == destination.is_v4() &&
        link_local(ours) == link_local(destination)) {
      return ours;
    }
  }
  return std::nullopt;
}

void Station::join(const IpAddress& group, Time /*now*/) { ++groups_[group]; }

void Station::leave(const IpAddress& group, Time /*now*/) {
  if (!has_joined(group)) refuse(EINVAL, "left ", group, " more often than it was joined");
  if (--groups_[group] == 0) groups_.erase(group);
}

}  // namespace uroce::test
