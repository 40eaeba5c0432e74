#include "pmd/host/host_link.h"

#include <cstddef>
#include <utility>

#include "roce/base/branch.h"
#include "roce/wire/frame.h"

namespace uroce::pmd {
namespace {

using wire::Ethernet;
using wire::EthernetPayload;
using wire::Ipv4;
using wire::Ipv6;
using wire::RxFrame;
using wire::TxFrame;
using wire::VlanTag;

enum class Addressee : uint8_t { not_roce, us, another };

[[gnu::always_inline]] inline Addressee addressee_of(const EthernetPayload& payload,
                                                     const HostNetwork& network) {
  if (!payload.is_roce()) return Addressee::not_roce;
  const Bytes packet = payload.bytes;
  if (payload.type == wire::kEtherTypeIpv4) {
    const auto to = load<Ipv4Bytes>(&packet[offsetof(Ipv4, destination)]);
    if (network.addresses().contains(to)) [[likely]] {
      return Addressee::us;
    }
    return network.has_joined(IpAddress::from_v4(to)) ? Addressee::us : Addressee::another;
  }
  const auto to = load<IpAddress>(&packet[offsetof(Ipv6, destination)]);
  const bool ours = to.is_multicast() ? network.has_joined(to) : network.addresses().contains(to);
  return ours ? Addressee::us : Addressee::another;
}

bool is_for_joined_group(const TxFrame& frame, const HostNetwork& network) {
  return frame.size >= wire::kShortestFrame &&
         addressee_of(EthernetPayload::of({frame.data, frame.size}), network) == Addressee::us;
}

bool is_at(const uint8_t* field, const MacAddress& mac) {
  return std::memcmp(field, mac.bytes.data(), sizeof mac) == 0;
}

/// A poll may not throw. Work that runs out of memory is tried again at the next poll.
bool had_memory_for(const auto& work) {
  try {
    work();
    return true;
  } catch (const std::bad_alloc&) {
    return false;
  }
}

bool is_to_group(const uint8_t* frame) { return (frame[0] & 1) != 0; }

}  // namespace

HostLink::HostLink(Adapter& adapter, HostNetwork& network, Counters& counters, Time now,
                   bool is_first)
    : adapter_(adapter),
      network_(network),
      counters_(counters),
      status_(is_first ? network.status() : own_status_),
      lower_(&adapter),
      looped_(frame_size_for(adapter.mtu())),
      impaired_(adapter, frame_size_for(adapter.mtu()), counters),
      own_status_{.mac = adapter.mac()} {
  report_backlog_by(adapter.holds_acks());
  follow_adapter(now);
}

void HostLink::impair(const Impairment& impairment) {
  impaired_.set(impairment);
  lower_ = &impaired_;
}

[[gnu::noinline]] void HostLink::follow_adapter(Time now) {
  const Adapter::State state = adapter_.state();
  own_status_.link_up = state.up;
  const std::lock_guard held(network_);
  const auto follow = [&] { network_.follow_adapter(state, now); };
  if (&status_ == &own_status_ || had_memory_for(follow))
    followed_serial_ = adapter_.state_serial();
}

[[gnu::flatten]] std::span<const RxFrame> HostLink::receive(Time now) {
  if (!looped_.empty()) [[unlikely]] {
    return receive_with_loopback(now);
  }
  return receive_from_adapter(now);
}

// A frame that is addressed like the last accepted one would pass the same checks, so a burst of
// such frames goes to the engine unchanged.
inline std::span<const RxFrame> HostLink::receive_from_adapter(Time now) {
  const std::span<const RxFrame> frames = lower_->receive(now);
  if (seldom(adapter_.state_serial() != followed_serial_) || seldom(has_network_work(now)) ||
      (!frames.empty() &&
       (seldom(network_.epoch() != last_epoch_) || seldom(!last_.matches_all(frames))))) {
    return sift(frames, now);
  }
  return frames;
}

// The adapter and the loopback take turns, so that neither can starve the other.
[[gnu::noinline]] std::span<const RxFrame> HostLink::receive_with_loopback(Time now) {
  if (lent_ > 0) {
    looped_.pop(std::exchange(lent_, 0));
    if (const auto frames = receive_from_adapter(now); !frames.empty()) return frames;
  }
  lent_ = std::min(looped_.size(), burst_.size());
  for (size_t i = 0; i < lent_; ++i) {
    burst_[i] = {looped_[i].data(), static_cast<uint32_t>(looped_[i].size())};
  }
  return {burst_.data(), lent_};
}

inline bool HostLink::drop(Counter reason) {
  ++(counters_.*reason);
  return false;
}

bool HostLink::is_for_engine(const RxFrame& frame, Time now) {
  if (frame.size < wire::kShortestFrame) return drop(&Counters::rx_bad_header);
  const MacAddress& mac = status_.mac;
  if (!is_at(frame.data, mac)) [[unlikely]] {
    if (!is_to_group(frame.data)) return drop(&Counters::rx_other_mac);
    // A hairpin port shows us our own multicast, which the loopback has already delivered.
    if (is_at(frame.data + offsetof(Ethernet, source), mac)) return drop(&Counters::rx_own_frames);
  }

  const auto payload = EthernetPayload::of(frame.bytes());
  if (payload.tagged && frame.vlan_stripped) return drop(&Counters::rx_other_vlan);
  const uint16_t vlan = frame.vlan_stripped ? frame.stripped_vlan : payload.vlan;
  if ((vlan & VlanTag::kIdMask) != network_.vlan_id()) return drop(&Counters::rx_other_vlan);

  const Addressee addressee = addressee_of(payload, network_);
  if (addressee == Addressee::us) [[likely]] {
    return true;
  }
  if (addressee == Addressee::another) return drop(&Counters::rx_other_address);
  auto header = load<Ethernet>(frame.data);
  header.type = payload.type;
  give_to_network({header, payload.bytes}, now);
  return false;
}

[[gnu::noinline]] void HostLink::give_to_network(const Frame& frame, Time now) {
  const std::lock_guard held(network_);
  network_.take(frame, now);
}

[[gnu::noinline, gnu::flatten]] std::span<const RxFrame> HostLink::sift(
    std::span<const RxFrame> frames, Time now) {
  if (adapter_.state_serial() != followed_serial_) follow_adapter(now);
  const uint32_t epoch = network_.epoch();
  RxFrame* end = burst_.data();
  for (const RxFrame& frame : frames) {
    if (is_for_engine(frame, now)) *end++ = frame;
  }
  // Joining and leaving a group do not move the epoch, so multicast is never remembered.
  if (end != burst_.data() && last_.remember_if_unicast(end[-1])) last_epoch_ = epoch;
  if (has_network_work(now)) run_network(now);
  return {burst_.data(), end};
}

// Whichever link comes first does the network's work.
[[gnu::noinline]] void HostLink::run_network(Time now) {
  if (network_.has_work(now)) {
    const std::lock_guard held(network_);
    if (now >= network_.deadline()) had_memory_for([&] { network_.run_timers(now); });
    FrameQueue& outgoing = network_.outgoing();
    if (!network_.status().link_up) {
      counters_.tx_discards += outgoing.size();
      outgoing.pop(outgoing.size());
    } else if (status_.link_up) {
      outgoing.drain_into(*lower_, now);
    }
    network_.note_outgoing();
  }
  if (impaired_.idle()) lower_ = &adapter_;
}

std::span<TxFrame> HostLink::reserve() {
  const std::span<TxFrame> frames = lower_->reserve();
  reserved_ = frames.data();
  return frames.first(std::min(frames.size(), looped_.room()));
}

void HostLink::transmit(size_t count, Time now) {
  // The last four bytes tell most MACs apart, and the loopback compares all six.
  const auto own = load<uint32_t>(&status_.mac.bytes[2]);
  for (const TxFrame& frame : std::span(reserved_, count)) {
    if (seldom(is_to_group(frame.data)) || seldom(load<uint32_t>(frame.data + 2) == own)) {
      return loop_back_and_transmit(count, now);
    }
  }
  transmit_to_wire(count, now);
}

inline void HostLink::transmit_to_wire(size_t count, Time now) {
  if (!status_.link_up) [[unlikely]] {
    counters_.tx_discards += count;
  } else if (count > 0) {
    lower_->transmit(count, now);
  }
}

// The frames that are left for the wire move to the front.
[[gnu::noinline]] void HostLink::loop_back_and_transmit(size_t count, Time now) {
  const std::span<TxFrame> frames(reserved_, count);
  size_t left = 0;
  for (const TxFrame& frame : frames) {
    const bool only_ours = is_at(frame.data, status_.mac);
    if (only_ours || (is_to_group(frame.data) && is_for_joined_group(frame, network_))) {
      looped_.push({frame.data, frame.size});
      ++counters_.loopback_packets;
    }
    if (only_ours) continue;
    TxFrame& place = frames[left++];
    if (&place == &frame) continue;
    std::memcpy(place.data, frame.data, frame.size);
    place.size = frame.size;
  }
  transmit_to_wire(left, now);
}

}  // namespace uroce::pmd
