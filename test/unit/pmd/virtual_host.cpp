#include "test/unit/pmd/virtual_host.h"

namespace uroce::pmd {

std::span<const wire::RxFrame> FakeAdapter::receive(Time /*now*/) {
  received_.clear();
  rx_frames_.clear();
  for (; !incoming.empty() && received_.size() < wire::kBurstSize; incoming.pop_front()) {
    const auto& [frame, vlan] = incoming.front();
    // A copy of just this size, so that a sanitiser sees any read past the frame.
    const Octets& copy = received_.emplace_back(frame);
    rx_frames_.push_back(
        {copy.data(), static_cast<uint32_t>(copy.size()), vlan.value_or(0), vlan.has_value()});
  }
  return rx_frames_;
}

std::span<wire::TxFrame> FakeAdapter::reserve() {
  tx_frames_.resize(room);
  for (size_t i = 0; i < room; ++i) tx_frames_[i] = {buffers_[i].data()};
  return tx_frames_;
}

void FakeAdapter::transmit(size_t count, Time /*now*/) {
  CHECK(count <= tx_frames_.size());
  for (const wire::TxFrame& frame : std::span(tx_frames_).first(count)) {
    sent.emplace_back(frame.data, frame.data + frame.size);
  }
  tx_frames_.clear();
}

void FakeAdapter::add_group(const MacAddress& mac) {
  if (refuses_groups) refuse(ENOSPC, "the filter is full");
  groups.insert(mac);
}

HostSettings usual_settings(std::string_view gateways, std::string_view neighbours,
                            uint16_t vlan_id) {
  return parse_settings("2001:db8::1/64,192.0.2.1/24", gateways, neighbours, vlan_id);
}

VirtualHost::VirtualHost(const HostSettings& settings, std::unique_ptr<Tap> tap)
    : network(adapter, settings, std::move(tap), counters, now),
      link(adapter, network, counters, now) {
  adapter.set_up(true);
  run(3s);
  greetings = take_sent();
}

void VirtualHost::poll() {
  const std::span<const wire::RxFrame> frames = link.receive(now);
  CHECK(frames.size() <= wire::kBurstSize);
  for (const wire::RxFrame& frame : frames)
    delivered.emplace_back(frame.data, frame.data + frame.size);
}

void VirtualHost::run(Duration duration) {
  for (const Time end = now + duration; now < end; now += 1ms) poll();
}

void VirtualHost::inject(const Octets& frame, std::optional<uint16_t> stripped_vlan) {
  adapter.incoming.push_back({frame, stripped_vlan});
  poll();
}

Octets VirtualHost::only_sent() {
  CHECK_EQ(adapter.sent.size(), 1);
  return take_sent()[0];
}

wire::NextHop VirtualHost::hop_to(std::string_view destination) {
  const IpAddress to = ip(destination);
  const IpAddress fallback = ip(to.is_v4() ? kUs.address : kUs6.address);
  return network.next_hop(network.source_for(to).value_or(fallback), to, now);
}

}  // namespace uroce::pmd
