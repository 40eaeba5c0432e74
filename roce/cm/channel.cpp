#include "roce/cm/channel.h"

namespace uroce::cm {

void Channel::push(Event event) {
  if (!wants(event)) return;
  const std::pair key(event.id, next_serial_++);
  order_.emplace(key.second, events_.emplace(key, std::move(event)).first);
  if (order_.size() == 1) set_readable(true);
}

std::optional<Event> Channel::pop() {
  if (empty()) return {};
  return remove(order_.begin()->second);
}

Event Channel::remove(Events::iterator entry) {
  order_.erase(entry->first.second);
  if (empty()) set_readable(false);
  return std::move(events_.extract(entry).mapped());
}

}  // namespace uroce::cm
