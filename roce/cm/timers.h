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

/// A stopped timer stays in the queue, at kNever, so starting one never allocates.
class Timer {
 public:
  Timer(Timers& timers, Timers::Owner owner)
      : timers_(timers), entry_(timers.queue_.emplace(kNever, owner)) {}
  Timer(const Timer&) = delete;
  Timer& operator=(const Timer&) = delete;
  ~Timer() {
    stop();
    timers_.queue_.erase(entry_);
  }

  void start(Time deadline) {
    auto node = timers_.queue_.extract(entry_);
    node.key() = deadline;
    entry_ = timers_.queue_.insert(std::move(node));
    timers_.announce_(timers_.earliest());
  }
  void stop() { start(kNever); }
  [[nodiscard]] bool is_running() const { return entry_->first != kNever; }

 private:
  Timers& timers_;
  Timers::Queue::iterator entry_;
};

}  // namespace uroce::cm
