#include "lib/device/async_events.h"

#include "lib/base/log.h"

namespace uroce::lib {

// The network can raise these without end, and many programs never read their events.
bool AsyncEvents::would_flood(Object* subject, ibv_event_type type) const {
  constexpr size_t kMostPortEvents = 1024;
  if (subject == nullptr) return by_subject_.count(nullptr) >= kMostPortEvents;
  const auto [first, last] = by_subject_.equal_range(subject);
  return type == IBV_EVENT_PATH_MIG_ERR && std::any_of(first, last, [type](const auto& entry) {
           return entry.second->event.event_type == type;
         });
}

void AsyncEvents::push(Object* subject, const ibv_async_event& event) noexcept {
  if (would_flood(subject, event.event_type)) return;
  try {
    std::list<Entry> entry{{subject, event}};
    by_subject_.emplace(subject, entry.begin());
    queue_.splice(queue_.end(), entry);
    channel_.raise();
  } catch (const std::bad_alloc&) {
    log("out of memory: an asynchronous event is lost");
  }
}

bool AsyncEvents::take(ibv_async_event& event) {
  if (queue_.empty()) return false;
  Object* subject = queue_.front().subject;
  event = queue_.front().event;
  if (subject != nullptr) subject->note_event_taken();
  by_subject_.erase(by_subject_.lower_bound(subject));
  queue_.pop_front();
  channel_.lower();
  return true;
}

void AsyncEvents::forget(Object& subject) noexcept {
  const auto [first, last] = by_subject_.equal_range(&subject);
  for (auto entry = first; entry != last; ++entry) {
    queue_.erase(entry->second);
    channel_.lower();
  }
  by_subject_.erase(first, last);
}

}  // namespace uroce::lib
