// A context's queue of asynchronous events. It needs the device's lock.
#pragma once

#include <list>
#include <map>

#include "lib/base/event_fd.h"
#include "lib/device/object.h"

namespace uroce::lib {

class AsyncEvents {
 public:
  [[nodiscard]] EventFd& channel() { return channel_; }

  /// `subject` is null for an event of the port.
  void push(Object* subject, const ibv_async_event& event) noexcept;
  bool take(ibv_async_event& event);

  /// Withdraws the events about an object that is going away.
  void forget(Object& subject) noexcept;

 private:
  struct Entry {
    Object* subject;
    ibv_async_event event;
  };

  [[nodiscard]] bool would_flood(Object* subject, ibv_event_type type) const;

  EventFd channel_;
  std::list<Entry> queue_;
  /// Each subject's entries, oldest first.
  std::multimap<Object*, std::list<Entry>::iterator> by_subject_;
};

}  // namespace uroce::lib
