// An engine writes completions into their CQs as it goes, and makes them visible to the program
// once a poll step, after it has sent the step's ACKs. So the sender gets its ACK even if the
// program exits as soon as it has seen the message.
#pragma once

#include <mutex>
#include <vector>

#include "roce/resource/completion_queue.h"
#include "roce/transport/event_sink.h"

namespace uroce::roce {

class CompletionPublisher {
 public:
  CompletionPublisher(EventSink& events, size_t engine)
      : events_(events), engine_(static_cast<uint8_t>(engine)) {}

  /// Lets `fill` write the CQ's next entry. False if the CQ has no room.
  template <class Fill>
  [[gnu::always_inline]] bool push(CompletionQueue& cq, Fill fill) {
    const uint8_t engine = engine_;
    {
      const std::lock_guard held(cq.engines_lock);
      Completion* entry = cq.append(engine);
      if (seldom(entry == nullptr)) return false;
      fill(*entry);
    }
    if (cq.note_unpublished(engine)) {
      *end_++ = &cq;
      if (seldom(end_ == std::to_address(queues_.end()))) make_room();
    }
    return true;
  }

  [[nodiscard]] bool has_unpublished() const { return end_ != queues_.data(); }

  void publish() {
    CompletionQueue** const end = std::exchange(end_, queues_.data());
    for (CompletionQueue** next = end_; next != end; ++next) {
      if (!(*next)->try_publish(engine_)) lock_and_publish(**next);
    }
  }

  /// The CQ is being destroyed.
  void forget(CompletionQueue& cq) { end_ = std::remove(queues_.data(), end_, &cq); }

 private:
  [[gnu::noinline]] void lock_and_publish(CompletionQueue& cq) {
    const std::lock_guard held(cq.engines_lock);
    if (cq.publish(engine_)) events_.cq_fired(cq);
  }

  [[gnu::cold, gnu::noinline]] void make_room() noexcept try {
    const size_t count = queues_.size();
    queues_.resize(2 * count);
    end_ = &queues_[count];
  } catch (const std::bad_alloc&) {
    publish();
  }

  EventSink& events_;
  uint8_t engine_;
  /// The CQs with unpublished entries lie before `end_`. The list grows only when many QPs fail at
  /// once, or while the port is full.
  std::vector<CompletionQueue*> queues_ = std::vector<CompletionQueue*>(256);
  CompletionQueue** end_ = queues_.data();
};

}  // namespace uroce::roce
