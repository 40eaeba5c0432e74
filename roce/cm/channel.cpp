#include "roce/cm/channel.h"

namespace uroce::cm {

void Channel::reserve_events() {
  for (Nodes& spare : spares_) {
    if (spare.event) continue;
    Events events{Events::value_type{}};
    Order order{Order::value_type{}};
    spare = {events.extract(events.begin()), order.extract(order.begin())};
  }
}

void Channel::push(Event event) {
  if (!spares_[0].event && !spares_[1].event) reserve_events();
  Nodes& spare = spares_[spares_[0].event ? 0 : 1];
  spare.event.mapped() = std::move(event);
  link(std::exchange(spare, {}));
}

std::optional<Event> Channel::pop() {
  if (empty()) return {};
  return std::move(unlink(order_.begin()->second).event.mapped());
}

void Channel::move_events(IdHandle id, Channel& to) {
  if (&to == this) return;
  auto entry = events_.lower_bound({id, 0});
  while (entry != events_.end() && entry->first.first == id) to.link(unlink(entry++));
}

void Channel::link(Nodes nodes) {
  const Event& event = nodes.event.mapped();
  if (!wants(event)) return;
  nodes.event.key() = {event.id, next_serial_};
  nodes.place.key() = next_serial_++;
  nodes.place.mapped() = events_.insert(std::move(nodes.event)).position;
  order_.insert(std::move(nodes.place));
  event_added();
}

Channel::Nodes Channel::unlink(Events::iterator entry) {
  Order::node_type place = order_.extract(entry->first.second);
  event_removed();
  return {events_.extract(entry), std::move(place)};
}

}  // namespace uroce::cm
