#include "roce/cm/deferred_requests.h"

namespace uroce::cm {

bool DeferredRequests::push(IdHandle listener, const Request& request) {
  const Queue::key_type place{listener, arrivals_++};
  // Allocated first, so that a lack of memory cannot leave the two maps different.
  Queue fresh{{place, request}};
  if (!places_.emplace(request.name, place).second) return false;
  queue_.merge(fresh);
  return true;
}

std::optional<DeferredRequests::Request> DeferredRequests::pop(IdHandle listener) {
  const auto oldest = queue_.lower_bound({listener, 0});
  if (oldest == queue_.end() || oldest->first.first != listener) return {};
  places_.erase(oldest->second.name);
  return queue_.extract(oldest).mapped();
}

bool DeferredRequests::erase(const PeerName& name) {
  const auto place = places_.extract(name);
  if (place) queue_.erase(place.mapped());
  return !place.empty();
}

}  // namespace uroce::cm
