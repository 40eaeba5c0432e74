// What a requester knows of each PSN that it has sent: in flight, held, delivered or lost.
//
// Loss is detected by the order of sending, as RACK does (RFC 8985). A packet is lost once one that
// was sent after it has been delivered and the reorder window has passed. So a lost resend needs no
// rule of its own. The PSNs of a READ count as sent with its request, and as delivered one by one
// with its responses. While the peer holds that request behind a hole, no response can come, so
// they are neither in flight nor lost.
#pragma once

#include <optional>

#include "roce/base/time.h"
#include "roce/recovery/pool.h"
#include "roce/recovery/psn_ring.h"

namespace uroce::roce::recovery {

/// Consecutive PSNs that were sent together.
struct Transmission {
  enum class Kind : uint8_t {
    original,
    /// Sent again in order, after going back.
    repeat,
    /// Sent again out of order, to fill a hole.
    resend,
  };

  PsnRange psns;
  Time sent_at{};
  Kind kind = Kind::original;
  /// The peer answers it at once, and that answer has not come yet.
  bool is_timed = false;
  /// It may hold READ requests, so if it is long, its first PSN is timed.
  bool has_reads = false;
  /// It is an original, and was incomplete when a later one was delivered.
  bool was_passed = false;
  /// When it became known that a later one was delivered.
  Time overtaken_at{};
};

using TransmissionPool = Pool<Transmission>;

class Scoreboard {
 public:
  /// Forgets everything. `first` is the oldest PSN that is not acknowledged.
  void reset(TransmissionPool& pool, Psn first);

  [[nodiscard]] Psn first() const { return first_; }
  /// One past the last PSN that it knows of.
  [[nodiscard]] Psn end() const { return end_; }
  [[nodiscard]] uint32_t in_flight() const { return end_.since(first_) - settled_; }
  [[nodiscard]] bool has_holes() const { return settled_ != 0 || has_overtaken(); }
  [[nodiscard]] bool has_losses() const { return !lost_.empty(); }
  [[nodiscard]] bool has_overtaken() const { return !overtaken_.empty(); }
  [[nodiscard]] bool is_delivered(Psn psn) const {
    return psn - first_ < 0 || states_.get(first_, psn) == State::delivered;
  }
  /// Whether the peer has the packet, or the request that the response with this PSN is for.
  [[nodiscard]] bool has_arrived(Psn psn) const {
    return is_delivered(psn) || states_.get(first_, psn) == State::held;
  }
  /// The oldest transmission that is still waiting for its answer, or null.
  [[nodiscard]] const Transmission* oldest_pending() const {
    const auto* sent = pending_.front();
    while (sent != nullptr && sent->psns.end() - first_ <= 0) sent = sent->next;
    return sent;
  }

  /// Of the newest transmission that is still waiting for its answer; 0 if there is none.
  [[nodiscard]] Time last_sent_at() const {
    return pending_.empty() ? Time{} : pending_.back()->sent_at;
  }

  /// If the pool is empty, the packets are left to the ACK timeout.
  void add(TransmissionPool& pool, const Transmission& sent) {
    if (sent.kind == Transmission::Kind::resend) [[unlikely]] {
      return add_resend(pool, sent);
    }
    end_ = sent.psns.end();
    if (pending_.empty() || pending_.back()->is_timed || pending_.back()->has_reads ||
        sent.has_reads || pending_.back()->kind != sent.kind) [[unlikely]] {
      pending_.push(pool, sent);
      return;
    }
    // Packets that asked for no ACK share the fate of the next one that does.
    Transmission& last = *pending_.back();
    last.psns.count += sent.psns.count;
    last.sent_at = sent.sent_at;
    last.is_timed = sent.is_timed;
  }

  // Both return how many PSNs were not known to be delivered before.
  uint32_t acknowledge_before(Psn end) {
    const uint32_t count = end.since(first_);
    const uint32_t known = settled_ == 0 ? 0 : forget_states(count);
    if (count > end_.since(first_)) end_ = end;
    first_ = end;
    return count - known;
  }
  uint32_t mark_delivered(PsnRange psns) { return mark(psns, State::delivered); }

  /// The peer holds the requests for these responses. Returns how many of them are news.
  uint32_t mark_held(PsnRange psns) { return mark(psns, State::held); }
  /// The peer has sent these responses at `sent_at`, and something later has overtaken them.
  void overtake_held(TransmissionPool& pool, PsnRange psns, Time sent_at, Time now);

  /// Notes what the latest deliveries have overtaken. Returns the newest transmission that they
  /// answer, if that gives a round trip. No resend younger than `min_age()` has been answered.
  std::optional<Transmission> take_answered(TransmissionPool& pool, Time now, auto min_age) {
    std::optional<Transmission> answered;
    while (!pending_.empty() && settled_ == 0 && pending_.front()->psns.end() - first_ <= 0) {
      if (pending_.front()->is_timed) answered = *pending_.front();
      pending_.pop(pool);
    }
    if (settled_ != 0) [[unlikely]] {
      answered = overtake_by_deliveries(now, min_age());
    }
    Transmission* next = pending_.front();
    if (next != nullptr && next->has_reads && next->psns.count > kLongestTimedWhole &&
        next->is_timed && is_delivered(next->psns.first)) {
      answered = *next;
      next->is_timed = false;
    }
    return answered;
  }

  /// How many PSNs were delivered after they were marked as lost, and before they were resent.
  uint32_t take_late_arrivals() { return std::exchange(late_arrivals_, 0); }

  /// A probe that was sent at `sent_at` has been answered.
  void overtake_by_probe(Time sent_at, Time now);

  /// Forgets the oldest overtaken transmissions, as far as they are complete. Returns whether one
  /// was completed late and without a resend, which proves that the path reorders packets.
  bool take_reordered(TransmissionPool& pool);

  struct Loss {
    uint32_t packets;
    Time sent_at;
    /// One lost READ request would explain it.
    bool may_be_request = false;
  };
  /// Marks the next transmission that was overtaken by `cutoff`, and is still incomplete, as lost.
  std::optional<Loss> take_loss(TransmissionPool& pool, Time cutoff);
  /// After take_loss() has found nothing: when the next one in line was overtaken.
  [[nodiscard]] Time next_overtaken_at() const { return overtaken_.front()->overtaken_at; }

  /// The next PSNs to send again. Empty if there are none.
  PsnRange next_lost(TransmissionPool& pool);
  /// The lost PSNs from `first` on, up to `most` of them.
  [[nodiscard]] PsnRange lost_from(Psn first, uint32_t most) const;

 private:
  /// Up to this length a transmission is timed to its last PSN, as a run of WRITEs is. Its first
  /// would not see the queue that its own burst makes, so large windows would be cut last.
  static constexpr uint32_t kLongestTimedWhole = 16;

  enum class State : uint8_t { in_flight, held, delivered, lost };

  uint32_t mark(PsnRange psns, State arrived);
  void add_resend(TransmissionPool& pool, const Transmission& sent);
  /// Returns how many of the first `count` PSNs were marked as delivered.
  uint32_t forget_states(uint32_t count);
  std::optional<Transmission> overtake_by_deliveries(Time now, Duration min_age);
  void overtake_front(Time now);
  /// Shortens `psns` so that it starts with a PSN in `state`. False if it has none.
  bool skip_to(State state, PsnRange& psns) const;

  Psn first_;
  Psn end_;
  /// How many PSNs between the two are not in flight.
  uint32_t settled_ = 0;
  uint32_t late_arrivals_ = 0;
  // A transmission moves through these three, each of which is in the order of sending.
  PooledQueue<Transmission> pending_;
  PooledQueue<Transmission> overtaken_;
  PooledQueue<Transmission> lost_;
  /// Has memory only while some PSN is settled.
  [[no_unique_address]] PsnRing<State> states_;
  /// While some PSN is settled, no PSN from this one on has arrived.
  Psn delivered_end_;
};

}  // namespace uroce::roce::recovery
