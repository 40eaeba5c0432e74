#include "roce/cm/exchange.h"

#include <algorithm>
#include <cerrno>

#include "roce/wire/syndrome.h"

namespace uroce::cm {

Duration Patience::interval() const {
  // A timeout is the time that the peer may take, and leaves out the way there and back.
  constexpr Duration kRoundTrip = std::chrono::milliseconds(1);
  return wire::timeout_of(timeout) + kRoundTrip;
}

Exchange::Exchange(Host& host, ExchangeOwner& owner, const Path& path)
    : host_(host), owner_(&owner), lease_(host.registry), path_(path), timer_(host.timers, id()) {}

Exchange::~Exchange() { release_request(); }

void Exchange::make_room() {
  if (owner_ != nullptr) owner_->make_room();
}

void Exchange::expire(Time now) {
  constexpr Duration kWaitForMemory = std::chrono::milliseconds(10);
  timer_.start(now + kWaitForMemory);
  make_room();
  timer_.stop();
  if (!retries_) {
    release_request();
    finish();
  } else if (retries_->left == 0) {
    ++host_.counters.timeout;
    settle();
    give_up(ETIMEDOUT, now);
  } else {
    --retries_->left;
    ++host_.counters.resent;
    timer_.start(now + retries_->interval);
    if (last_sent_) host_.send(path_, *last_sent_);
  }
}

void Exchange::undeliverable(const Mad& mad, Time now) {
  if (!retries_ || last_sent_ != mad) return;
  make_room();
  settle();
  give_up(host_.why_unreachable(path_.remote), now);
}

void Exchange::report(Event event) {
  if (owner_ != nullptr) owner_->report(std::move(event));
}

void Exchange::ask(const Message& message, Patience patience, Time now) {
  tell(message);
  retries_ = {patience.interval(), patience.retries};
  timer_.start(now + patience.interval());
}

bool Exchange::extend(Duration service_time, Time now) {
  if (!retries_ || retries_->extended) return false;
  retries_->extended = true;
  retries_->interval += service_time;
  timer_.start(now + retries_->interval);
  return true;
}

bool Exchange::await_listener(Time now) {
  constexpr Duration kPause = std::chrono::milliseconds(10);
  if (!retries_) return false;
  retries_->first_unheard = std::min(retries_->first_unheard, now);
  if (now - retries_->first_unheard >= host_.listener_grace) return false;
  // An attempt that was answered is no retry.
  retries_->left = std::min<uint8_t>(retries_->left + 1, Options::kMaxRetries);
  timer_.start(now + kPause);
  return true;
}

void Exchange::settle() {
  last_sent_.reset();
  retries_.reset();
  timer_.stop();
}

void Exchange::tell(const Message& message) {
  settle();
  host_.send(path_, last_sent_.emplace(encode(message)));
}

void Exchange::repeat() {
  ++host_.counters.duplicate;
  if (last_sent_) host_.send(path_, *last_sent_);
}

void Exchange::linger(Duration time, Time now) {
  if (retries_) settle();
  timer_.start(now + time);
}

void Exchange::claim_request(const PeerName& name) {
  host_.registry.claim(name, id());
  request_name_ = name;
}

void Exchange::release_request() {
  if (request_name_) host_.registry.release(*request_name_);
  request_name_.reset();
}

Exchange* ExchangeTable::find(CommId id) const {
  const auto found = exchanges_.find(id);
  return found == exchanges_.end() ? nullptr : found->second.get();
}

bool ExchangeTable::any_awaits_answer() const {
  return std::ranges::any_of(exchanges_,
                             [](const auto& entry) { return entry.second->awaits_answer(); });
}

void ExchangeTable::orphan(Exchange& exchange, Time now) {
  Counters& counters = exchange.host_.counters;
  orphans_.splice(orphans_.end(), exchange.future_place_);
  exchange.owner_ = nullptr;
  exchange.abandon(now);
  collect(exchange);
  if (orphans_.size() > kMaxOrphans) {
    ++counters.evicted;
    erase_orphan(*exchanges_.at(orphans_.front()));
  }
}

void ExchangeTable::collect(Exchange& exchange) {
  if (exchange.owner_ == nullptr && !exchange.timer_.is_running()) erase_orphan(exchange);
}

void ExchangeTable::erase_orphan(Exchange& exchange) {
  orphans_.erase(exchange.place_among_orphans_);
  exchanges_.erase(exchange.id());
}

void ExchangeTable::clear() {
  orphans_.clear();
  exchanges_.clear();
}

}  // namespace uroce::cm
