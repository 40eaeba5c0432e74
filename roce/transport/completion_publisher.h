// An engine writes completions into their CQs as it goes, and makes them visible to the program
// once a poll step, after it has sent the step's ACKs. So the sender gets its ACK even if the
// program exits as soon as it has seen the message.
#pragma once

#include <mutex>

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
    if (count_ == queues_.size()) [[unlikely]] {
      publish_all();
    }
    const std::lock_guard held(cq.engines_lock);
    Completion* entry = cq.append(engine_);
    if (entry == nullptr) return false;
    if (cq.note_unpublished(engine_)) queues_[count_++] = &cq;
    fill(*entry);
    return true;
  }

  [[nodiscard]] bool has_unpublished() const { return count_ != 0; }

  void publish() {
    if (count_ != 0) publish_all();
  }

 private:
  [[gnu::noinline]] void publish_all() {
    for (CompletionQueue* cq : std::span(queues_.data(), std::exchange(count_, 0))) {
      const std::lock_guard held(cq->engines_lock);
      if (cq->publish(engine_)) events_.cq_fired(*cq);
    }
  }

  EventSink& events_;
  uint8_t engine_;
  uint32_t count_ = 0;
  /// The CQs with unpublished entries. Only a mass failure of QPs can fill the array.
  std::array<CompletionQueue*, 256> queues_{};
};

}  // namespace uroce::roce
