// The requests that found their listener's backlog full. They wait here, with no id, until it has
// room. Linux drops them, which stalls each for the 4 s that its sender takes to repeat it.
#pragma once

#include <map>

#include "roce/cm/registry.h"

namespace uroce::cm {

class DeferredRequests {
 public:
  // The limits on size(), which is for all listeners together.
  static constexpr size_t kMost = 65'536;
  static constexpr size_t kMostForUnusedListener = 4096;

  struct Request {
    PeerName name;
    Message message;
    Path path;
  };

  explicit DeferredRequests(uint64_t secret) : places_(0, PeerNameHash(secret)) {}

  [[nodiscard]] size_t size() const { return queue_.size(); }

  /// False if a request of that name is waiting already.
  bool push(IdHandle listener, const Request& request);
  /// The listener's oldest.
  std::optional<Request> pop(IdHandle listener);
  /// False if no request of that name is waiting.
  bool erase(const PeerName& name);

 private:
  /// By listener, and then in order of arrival.
  using Queue = std::map<std::pair<IdHandle, uint64_t>, Request>;

  Queue queue_;
  PeerNameMap<Queue::key_type> places_;
  uint64_t arrivals_ = 0;
};

}  // namespace uroce::cm
