#include "pmd/host/impairment.h"

#include "roce/base/error.h"
#include "roce/wire/frame.h"

namespace uroce::pmd {
namespace {

constexpr uint32_t kMostOvertakers = 3;

void check_probability(std::string_view name, double rate) {
  if (rate >= 0 && rate <= 1) return;
  refuse(EINVAL, "the ", name, " rate is ", rate, ": give a probability from 0 to 1");
}

// ARP has no checksum but the FCS, so a real NIC drops a damaged ARP frame and never delivers it.
bool has_own_checksum(Bytes frame) {
  return frame.size() >= wire::kShortestFrame &&
         wire::EthernetPayload::of(frame).type != wire::kEtherTypeArp;
}

size_t udp_payload_offset(Bytes frame) {
  const bool is_v4 = load<wire::Ethernet>(frame.data()).type == wire::kEtherTypeIpv4;
  return sizeof(wire::Ethernet) + (is_v4 ? sizeof(wire::Ipv4) : sizeof(wire::Ipv6)) +
         sizeof(wire::Udp);
}

}  // namespace

ImpairedLink::ImpairedLink(wire::Link& lower, size_t frame_size, Counters& counters, Damage damage)
    : lower_(lower, frame_size, counters),
      counters_(counters),
      damage_(damage),
      queue_(frame_size) {
  held_.reserve(frame_size);
}

void ImpairedLink::set(const Impairment& impairment) {
  check_probability("loss", impairment.loss);
  check_probability("duplication", impairment.duplication);
  check_probability("reordering", impairment.reordering);
  check_probability("corruption", impairment.corruption);
  rates_ = impairment;
  random_ = Random(impairment.seed);
}

std::span<const wire::RxFrame> ImpairedLink::receive(Time now) {
  if (!held_.empty() && now >= release_time_) release_held();
  queue_.drain_into(lower_, now);
  return lower_.receive(now);
}

void ImpairedLink::send_held(Time now) {
  if (!held_.empty()) release_held();
  queue_.drain_into(lower_, now);
}

// The queue has room for a whole burst twice over, and for the held frame.
std::span<wire::TxFrame> ImpairedLink::reserve() {
  reserved_ = queue_.empty() ? lower_.reserve() : std::span<wire::TxFrame>();
  return reserved_;
}

// A lost frame's buffer is reused in place. From the first other fault on, frames go through the
// queue.
void ImpairedLink::transmit(size_t count, Time now) {
  size_t in_place = 0;
  for (size_t i = 0; i < count; ++i) {
    const MutableBytes frame(reserved_[i].data, reserved_[i].size);
    const Fate fate = draw_fate(frame);
    if (fate == Fate::passed && queue_.empty() && held_.empty()) {
      wire::TxFrame& place = reserved_[in_place++];
      if (place.data != frame.data()) std::ranges::copy(frame, place.data);
      place.size = static_cast<uint32_t>(frame.size());
    } else {
      enqueue(frame, fate, now);
    }
  }
  if (in_place > 0) lower_.transmit(in_place, now);
  queue_.drain_into(lower_, now);
}

ImpairedLink::Fate ImpairedLink::draw_fate(MutableBytes frame) {
  const auto happens = [this](double rate, uint64_t& counter) {
    if (rate == 0 || !random_.chance(rate)) return false;
    ++counter;
    return true;
  };
  if (happens(rates_.loss, counters_.impair_lost)) return Fate::lost;
  if (happens(rates_.corruption, counters_.impair_corrupted)) {
    if (!has_own_checksum(frame)) return Fate::lost;
    const MutableBytes packet = frame.subspan(
        damage_ == Damage::udp_payload ? udp_payload_offset(frame) : sizeof(wire::Ethernet));
    const uint32_t bit = random_.below(static_cast<uint32_t>(8 * packet.size()));
    packet[bit / 8] ^= 1U << (bit % 8);
  }
  if (happens(rates_.duplication, counters_.impair_duplicated)) return Fate::duplicated;
  if (held_.empty() && happens(rates_.reordering, counters_.impair_reordered)) return Fate::held;
  return Fate::passed;
}

void ImpairedLink::enqueue(Bytes frame, Fate fate, Time now) {
  if (fate == Fate::lost) return;
  if (fate == Fate::held) {
    held_.assign(frame.begin(), frame.end());
    overtakers_left_ = 1 + random_.below(kMostOvertakers);
    release_time_ = now + kLongestHold;
    return;
  }
  queue_.push(frame);
  if (fate == Fate::duplicated) queue_.push(frame);
  if (!held_.empty() && --overtakers_left_ == 0) release_held();
}

void ImpairedLink::release_held() {
  queue_.push(held_);
  held_.clear();
}

}  // namespace uroce::pmd
