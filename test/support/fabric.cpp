#include "test/support/fabric.h"

#include <utility>

namespace uroce::test {

Station& Fabric::add_station(const StationConfig& config) {
  return stations_.emplace_back(*this, static_cast<uint16_t>(stations_.size() + 1), config);
}

Station* Fabric::owner_of(const IpAddress& address) {
  for (Station& station : stations_) {
    if (station.has_address(address)) return &station;
  }
  return nullptr;
}

void Fabric::release_held() {
  for (Sent& sent : std::exchange(held_, {})) route(*sent.sender, std::move(sent.frame), now());
}

Time Fabric::next_event() const { return inbound_.empty() ? kNever : inbound_.begin()->first; }

void Fabric::advance_to(Time time) {
  while (!inbound_.empty() && next_event() <= time) {
    auto entry = inbound_.extract(inbound_.begin());
    switch_frame(std::move(entry.mapped()), entry.key());
  }
  now_.store(std::max(now(), time), std::memory_order_relaxed);
}

size_t Fabric::buffers_granted(size_t room) {
  if (!random_.chance(faults_.back_pressure)) return room;
  return std::min<size_t>(room, random_.below(4));
}

void Fabric::send(Station& sender, Frame frame, Time now) {
  const Fate fate = filter_ ? filter_(sender, frame) : Fate::pass;
  if (fate == Fate::pass) {
    route(sender, std::move(frame), now);
  } else if (fate == Fate::hold) {
    held_.push_back({&sender, std::move(frame)});
  }
}

void Fabric::route(Station& sender, Frame frame, Time now) {
  if (frame.size() < sizeof(MacAddress)) return;
  const auto destination = load<MacAddress>(frame.data());
  if (destination == sender.mac()) return sender.inject(std::move(frame));
  if (destination.is_group()) sender.inject(frame);
  if (!sender.status().link_up) return;
  const Time arrival = sender.queue_for_cable(frame, now) + sender.config().latency;
  impair({&sender, std::move(frame)}, arrival);
}

void Fabric::impair(Sent sent, Time arrival) {
  const auto lateness = [this] {
    return Duration(random_.below(static_cast<uint32_t>(faults_.lateness.count())));
  };
  if (random_.chance(faults_.loss)) return;
  if (random_.chance(faults_.duplication)) inbound_.emplace(arrival + lateness(), sent);
  if (random_.chance(faults_.reordering)) arrival += lateness();
  if (random_.chance(faults_.corruption)) {
    const uint32_t bit = random_.below(static_cast<uint32_t>(sent.frame.size() * 8));
    sent.frame[bit / 8] ^= 1U << (bit % 8);
  }
  inbound_.emplace_hint(inbound_.end(), arrival, std::move(sent));
}

void Fabric::switch_frame(Sent sent, Time at) {
  const auto destination = load<MacAddress>(sent.frame.data());
  if (destination.is_group()) {
    for (Station& station : stations_) {
      if (&station != sent.sender) station.forward(sent.frame, at);
    }
    return;
  }
  // A station's MAC ends with its number.
  const size_t index = load<Be16>(&destination.bytes[4]) - size_t{1};
  if (index < stations_.size() && destination == stations_[index].mac()) {
    stations_[index].forward(std::move(sent.frame), at);
  }
}

}  // namespace uroce::test
