// The events that a program has yet to fetch.
#pragma once

#include <array>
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

  /// Takes the memory for the events of one message, timer or command. Whoever calls this before
  /// changing any state cannot fail to report the change.
  void make_room();
  void push(Event event);
  std::optional<Event> pop();
  [[nodiscard]] bool empty() const { return order_.empty(); }
  /// What pop() would give; null if there is none.
  [[nodiscard]] const Event* front() const {
    return empty() ? nullptr : &order_.begin()->second->second;
  }

  /// Removes those of an id's events that `matches` picks.
  void discard(IdHandle id, auto&& matches) {
    auto entry = events_.lower_bound({id, 0});
    while (entry != events_.end() && entry->first.first == id) {
      const auto current = entry++;
      if (matches(current->second)) unlink(current);
    }
  }
  void move_events(IdHandle id, Channel& to);

 private:
  using Serial = uint64_t;
  /// By id, so that destroying one does not walk through the events of all the others.
  using Events = std::map<std::pair<IdHandle, Serial>, Event>;
  using Order = std::map<Serial, Events::iterator>;

  struct Nodes {
    Events::node_type event;
    Order::node_type place;
  };

  /// An event that is not wanted is dropped as it happens.
  [[nodiscard]] virtual bool wants(const Event& /*event*/) const { return true; }
  /// Called for each event, since an edge-triggered poller expects a wake-up for each.
  virtual void event_added() noexcept = 0;
  virtual void event_removed() noexcept = 0;

  void link(Nodes nodes);
  Nodes unlink(Events::iterator entry);

  Events events_;
  Order order_;
  /// Two, as a DREQ that overtakes the RTU both begins and ends a connection.
  std::array<Nodes, 2> spares_;
  Serial next_serial_ = 0;
};

}  // namespace uroce::cm
