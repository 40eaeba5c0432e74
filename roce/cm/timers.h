// The deadlines of ids and exchanges, earliest first.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <utility>
#include <variant>

#include "roce/base/time.h"
#include "roce/cm/types.h"

namespace uroce::cm {

class Timers {
 public:
  using Owner = std::variant<IdHandle, CommId>;

  /// `announce` is called with the earliest deadline whenever that may have changed.
  explicit Timers(std::function<void(Time)> announce) : announce_(std::move(announce)) {}

  /// The owner of the earliest expired timer. It must stop or restart the timer before the next
  /// call.
  [[nodiscard]] std::optional<Owner> first_due(Time now) const {
    if (earliest() > now) return {};
    return queue_.begin()->second;
  }

 private:
  friend class Timer;
  using Queue = std::multimap<Time, Owner>;

  [[nodiscard]] Time earliest() const { return queue_.empty() ? kNever : queue_.begin()->first; }

  Queue queue_;
  std::function<void(Time)> announce_;
};

/// A stopped timer keeps its node of the queue, so starting one never allocates.
class Timer {
 public:
  Timer(Timers& timers, Timers::Owner owner) : timers_(timers) {
    Timers::Queue fresh{{kNever, owner}};
    spare_ = fresh.extract(fresh.begin());
  }
  Timer(const Timer&) = delete;
  Timer& operator=(const Timer&) = delete;
  ~Timer() { stop(); }

  void start(Time deadline) {
    Timers::Queue& queue = timers_.queue_;
    if (is_running()) spare_ = queue.extract(entry_);
    spare_.key() = deadline;
    // Most timers are as long as the one before, so they belong at the end.
    if (deadline != kNever) entry_ = queue.insert(queue.end(), std::exchange(spare_, {}));
    timers_.announce_(timers_.earliest());
  }
  void stop() { start(kNever); }
  [[nodiscard]] bool is_running() const { return spare_.empty(); }

 private:
  Timers& timers_;
  /// Holds the node while the timer is stopped. While it runs, the node is at `entry_`.
  Timers::Queue::node_type spare_;
  Timers::Queue::iterator entry_;
};

}  // namespace uroce::cm
