// The events that a program has yet to fetch.
#pragma once

#include <map>
#include <optional>
#include <utility>

#include "roce/cm/types.h"

namespace uroce::cm {

/// It must outlive its ids. Manager::get_event() takes events out.
class Channel {
 public:
  Channel() = default;
  Channel(const Channel&) = delete;
  Channel& operator=(const Channel&) = delete;
  virtual ~Channel() = default;

  void push(Event event);
  std::optional<Event> pop();
  [[nodiscard]] bool empty() const { return order_.empty(); }

  /// Removes those of an id's events that `matches` picks, and returns them in order.
  std::vector<Event> extract(IdHandle id, auto&& matches) {
    std::vector<Event> taken;
    auto entry = events_.lower_bound({id, 0});
    while (entry != events_.end() && entry->first.first == id) {
      const auto current = entry++;
      if (matches(current->second)) taken.push_back(remove(current));
    }
    return taken;
  }
  std::vector<Event> extract(IdHandle id) {
    return extract(id, [](const Event& /*event*/) { return true; });
  }

 private:
  using Serial = uint64_t;
  /// By id, so that destroying one does not walk through the events of all the others.
  using Events = std::map<std::pair<IdHandle, Serial>, Event>;

  /// An event that is not wanted is dropped as it happens.
  [[nodiscard]] virtual bool wants(const Event& /*event*/) const { return true; }
  /// Called when empty() changes.
  virtual void set_readable(bool readable) noexcept = 0;

  Event remove(Events::iterator entry);

  Events events_;
  std::map<Serial, Events::iterator> order_;
  Serial next_serial_ = 0;
};

}  // namespace uroce::cm
