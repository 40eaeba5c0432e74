#include "roce/recovery/scoreboard.h"

namespace uroce::roce::recovery {

void Scoreboard::reset(TransmissionPool& pool, Psn first) {
  for (auto* queue : {&pending_, &overtaken_, &lost_}) queue->clear(pool);
  first_ = end_ = first;
  settled_ = 0;
  states_ = {};
}

uint32_t Scoreboard::mark(PsnRange psns, State arrived) {
  psns = psns.from(first_).before(end_);
  if (psns.count == 0 || !states_.reserve(first_, psns.end().since(first_))) return 0;
  if (settled_ == 0 || psns.end() - delivered_end_ > 0) delivered_end_ = psns.end();
  uint32_t fresh = 0;
  for (uint32_t i = 0; i < psns.count; ++i) {
    State& state = states_[psns.first + i];
    if (state == arrived || state == State::delivered) continue;
    const State before = std::exchange(state, arrived);
    ++fresh;
    late_arrivals_ += before == State::lost ? 1 : 0;
    settled_ += before == State::in_flight ? 1 : 0;
  }
  return fresh;
}

void Scoreboard::overtake_held(TransmissionPool& pool, PsnRange psns, Time sent_at, Time now) {
  if (settled_ == 0 || !skip_to(State::held, psns)) return;
  for (uint32_t i = 0; i < psns.count; ++i) {
    if (states_.get(first_, psns.first + i) != State::held) continue;
    states_[psns.first + i] = State::in_flight;
    --settled_;
  }
  overtaken_.push(pool, {.psns = psns, .sent_at = sent_at, .overtaken_at = now});
}

void Scoreboard::add_resend(TransmissionPool& pool, const Transmission& sent) {
  for (uint32_t i = 0; i < sent.psns.count; ++i) states_[sent.psns.first + i] = State::in_flight;
  settled_ -= sent.psns.count;
  pending_.push(pool, sent);
}

uint32_t Scoreboard::forget_states(uint32_t count) {
  uint32_t delivered = 0;
  for (uint32_t i = 0; i < std::min(count, states_.capacity()); ++i) {
    const State before = std::exchange(states_[first_ + i], State::in_flight);
    delivered += before == State::delivered ? 1 : 0;
    late_arrivals_ += before == State::lost ? 1 : 0;
    settled_ -= before != State::in_flight ? 1 : 0;
  }
  if (delivered_end_.since(first_) < count) delivered_end_ = first_ + count;
  if (settled_ == 0) states_ = {};
  return delivered;
}

std::optional<Transmission> Scoreboard::overtake_by_deliveries(Time now, Duration min_age) {
  const Transmission* newest = nullptr;
  bool passed_original = false;
  for (const auto* sent = pending_.front(); sent != nullptr; sent = sent->next) {
    const bool is_resend = sent->kind == Transmission::Kind::resend;
    if (is_resend ? now - sent->sent_at < min_age : sent->psns.first - delivered_end_ >= 0) break;
    // The first copy of a resent packet may be the one that arrived, and then the packets between
    // the two copies have not been overtaken. So a resend overtakes only other resends.
    if (has_arrived(sent->psns.end().previous()) && !(is_resend && passed_original)) {
      newest = sent;
      passed_original = false;
    } else if (!is_resend) {
      passed_original = true;
    }
  }
  if (newest == nullptr) return std::nullopt;
  for (Transmission* sent = pending_.front(); sent != newest; sent = pending_.front()) {
    sent->was_passed =
        sent->kind == Transmission::Kind::original && !has_arrived(sent->psns.end().previous());
    overtake_front(now);
  }
  overtake_front(now);
  // A READ that is only held was answered by a report, which is quicker on a link than a response.
  const bool is_timed = newest->is_timed && is_delivered(newest->psns.end().previous());
  return is_timed ? std::optional(*newest) : std::nullopt;
}

void Scoreboard::overtake_by_probe(Time sent_at, Time now) {
  while (!pending_.empty() && pending_.front()->sent_at < sent_at) overtake_front(now);
}

void Scoreboard::overtake_front(Time now) {
  pending_.front()->overtaken_at = now;
  pending_.move_front_to(overtaken_);
}

bool Scoreboard::skip_to(State state, PsnRange& psns) const {
  psns = psns.from(first_);
  while (psns.count != 0 && states_.get(first_, psns.first) != state) {
    psns = {psns.first + 1, psns.count - 1};
  }
  return psns.count != 0;
}

bool Scoreboard::take_reordered(TransmissionPool& pool) {
  bool was_passed = false;
  for (; !overtaken_.empty(); overtaken_.pop(pool)) {
    if (PsnRange rest = overtaken_.front()->psns; skip_to(State::in_flight, rest)) break;
    was_passed |= overtaken_.front()->was_passed;
  }
  return was_passed;
}

std::optional<Scoreboard::Loss> Scoreboard::take_loss(TransmissionPool& pool, Time cutoff) {
  for (; !overtaken_.empty(); overtaken_.pop(pool)) {
    Transmission& sent = *overtaken_.front();
    PsnRange rest = sent.psns;
    if (!skip_to(State::in_flight, rest)) continue;
    if (sent.overtaken_at > cutoff) break;
    if (!states_.reserve(first_, rest.end().since(first_))) continue;
    if (settled_ == 0) delivered_end_ = first_;
    uint32_t count = 0;
    for (uint32_t i = 0; i < rest.count; ++i) {
      if (State& state = states_[rest.first + i]; state == State::in_flight) {
        state = State::lost;
        ++count;
      }
    }
    settled_ += count;
    overtaken_.move_front_to(lost_);
    return Loss{count, sent.sent_at, sent.has_reads && count == sent.psns.count};
  }
  return std::nullopt;
}

PsnRange Scoreboard::next_lost(TransmissionPool& pool) {
  for (; !lost_.empty(); lost_.pop(pool)) {
    PsnRange& psns = lost_.front()->psns;
    if (skip_to(State::lost, psns)) return lost_from(psns.first, psns.count);
  }
  return {};
}

PsnRange Scoreboard::lost_from(Psn first, uint32_t most) const {
  uint32_t count = 0;
  while (count < most && states_.get(first_, first + count) == State::lost) ++count;
  return {first, count};
}

}  // namespace uroce::roce::recovery
