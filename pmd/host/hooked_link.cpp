#include "pmd/host/hooked_link.h"

#include <cstddef>
#include <utility>

#include "roce/base/error.h"
#include "roce/wire/inet.h"

namespace uroce::pmd {

HookedLink::HookedLink(wire::Link& lower, size_t frame_size, Counters& counters)
    : lower_(lower),
      frame_size_(frame_size),
      counters_(counters),
      incoming_(frame_size),
      outgoing_(frame_size) {
  tagged_.reserve(frame_size);
}

// Injected frames must leave room in each queue for a burst from the port or the engine.
bool HookedLink::inject(Direction direction, Bytes frame) {
  if (frame.size() < sizeof(wire::Ethernet) || frame.size() > frame_size_) {
    refuse(EMSGSIZE, "the frame has ", frame.size(), " bytes, and this port takes ",
           sizeof(wire::Ethernet), " to ", frame_size_);
  }
  FrameQueue& queue = direction == Direction::received ? incoming_ : outgoing_;
  if (queue.room() <= wire::kBurstSize) return false;
  queue.push(frame);
  return true;
}

std::span<const wire::RxFrame> HookedLink::receive(Time now) {
  incoming_.pop(std::exchange(lent_, 0));
  outgoing_.drain_into(lower_, now);
  if (incoming_.empty()) {
    const std::span<const wire::RxFrame> frames = lower_.receive(now);
    if (!hook_) return frames;
    for (const wire::RxFrame& frame : frames) take_in(frame);
  }
  lent_ = std::min(incoming_.size(), burst_.size());
  for (size_t i = 0; i < lent_; ++i) {
    burst_[i] = {incoming_[i].data(), static_cast<uint32_t>(incoming_[i].size())};
  }
  return {burst_.data(), lent_};
}

void HookedLink::take_in(const wire::RxFrame& frame) {
  const bool stripped = frame.vlan_stripped && frame.size >= sizeof(wire::Ethernet);
  if (frame.size + (stripped ? sizeof(wire::VlanTag) : 0) > frame_size_) {
    ++counters_.rx_oversize;
    return;
  }
  const Bytes whole = stripped ? with_tag(frame) : frame.bytes();
  if (hook_(*this, Direction::received, whole)) incoming_.push(whole);
}

Bytes HookedLink::with_tag(const wire::RxFrame& frame) {
  constexpr size_t kPlace = offsetof(wire::Ethernet, type);
  const std::array<Be16, 2> tag{wire::kEtherTypeVlan, frame.stripped_vlan};
  tagged_.resize(frame.size + sizeof tag);
  uint8_t* rest = store(std::copy_n(frame.data, kPlace, tagged_.data()), tag);
  std::ranges::copy(frame.bytes().subspan(kPlace), rest);
  return tagged_;
}

std::span<wire::TxFrame> HookedLink::reserve() {
  reserved_ = outgoing_.empty() ? lower_.reserve() : std::span<wire::TxFrame>();
  return reserved_;
}

// Frames are sent in place until the hook drops or injects one. Those after that are copied.
void HookedLink::transmit(size_t count, Time now) {
  size_t in_place = 0;
  for (size_t i = 0; i < count; ++i) {
    const Bytes frame(reserved_[i].data, reserved_[i].size);
    if (hook_ && !hook_(*this, Direction::sent, frame)) continue;
    if (in_place == i && outgoing_.empty()) {
      ++in_place;
    } else {
      outgoing_.push(frame);
    }
  }
  if (in_place > 0) lower_.transmit(in_place, now);
  outgoing_.drain_into(lower_, now);
}

}  // namespace uroce::pmd
