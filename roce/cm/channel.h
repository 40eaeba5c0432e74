// An event channel: the queue of CM events that the program has not fetched yet.
#pragma once

#include <array>
#include <map>
#include <optional>
#include <utility>

#include "roce/cm/types.h"

namespace uroce::cm {

/// A channel must outlive its ids. Fetch events through Manager::get_event(), which counts them.
class Channel {
 public:
  Channel() = default;
  Channel(const Channel&) = delete;
  Channel& operator=(const Channel&) = delete;
  virtual ~Channel() = default;

  /// Allocates room for the events of one message, timer or command. Call it before changing any
  /// state, so that reporting the change cannot fail.
  void reserve_events();
  void push(Event event);
  std::optional<Event> pop();
  [[nodiscard]] bool empty() const { return order_.empty(); }
  /// The oldest event, or null.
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
  /// Sorted by id, so that destroying an id finds its events without scanning the others.
  using Events = std::map<std::pair<IdHandle, Serial>, Event>;
  using Order = std::map<Serial, Events::iterator>;

  struct Nodes {
    Events::node_type event;
    Order::node_type place;
  };

  /// An event for which this returns false is discarded instead of queued.
  [[nodiscard]] virtual bool wants(const Event& /*event*/) const { return true; }
  /// Called for each event, since an edge-triggered poller expects a wake-up for each.
  virtual void event_added() noexcept = 0;
  virtual void event_removed() noexcept = 0;

  void link(Nodes nodes);
  Nodes unlink(Events::iterator entry);

  Events events_;
  Order order_;
  /// Preallocated by reserve_events(). One message can cause two events: a DREQ that overtakes the
  /// RTU gives ESTABLISHED and DISCONNECTED.
  std::array<Nodes, 2> spares_;
  Serial next_serial_ = 0;
};

}  // namespace uroce::cm
