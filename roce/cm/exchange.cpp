#include "roce/cm/exchange.h"

#include <algorithm>
#include <cerrno>

#include "roce/wire/syndrome.h"

namespace uroce::cm {

Duration RetryPolicy::interval() const {
  // The CM response timeout covers only the peer's processing, so the round trip is added.
  constexpr Duration kRoundTrip = std::chrono::milliseconds(1);
  return wire::timeout_of(timeout) + kRoundTrip;
}

Exchange::Exchange(Host& host, ExchangeOwner& owner, const Path& path)
    : host_(host), owner_(&owner), own_id_(host.registry), path_(path), timer_(host.timers, id()) {}

Exchange::~Exchange() { release_request(); }

void Exchange::reserve_events() {
  if (owner_ != nullptr) owner_->reserve_events();
}

void Exchange::expire(Time now) {
  constexpr Duration kWaitForMemory = std::chrono::milliseconds(10);
  timer_.start(now + kWaitForMemory);
  reserve_events();
  timer_.stop();
  if (!retries_) {
    release_request();
    finish();
  } else if (retries_->left == 0) {
    ++host_.counters.timeout;
    stop_retrying();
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
  reserve_events();
  stop_retrying();
  give_up(host_.why_unreachable(path_.remote), now);
}

void Exchange::report(Event event) {
  if (owner_ != nullptr) owner_->report(std::move(event));
}

void Exchange::send_and_retry(const Message& message, RetryPolicy policy, Time now) {
  send_once(message);
  retries_ = {policy.interval(), policy.retries};
  timer_.start(now + policy.interval());
}

bool Exchange::extend(Duration service_time, Time now) {
  if (!retries_ || retries_->extended) return false;
  retries_->extended = true;
  retries_->interval += service_time;
  timer_.start(now + retries_->interval);
  return true;
}

bool Exchange::retry_for_listener(Time now) {
  constexpr Duration kInterval = std::chrono::milliseconds(10);
  if (!retries_) return false;
  retries_->first_rejected = std::min(retries_->first_rejected, now);
  if (now - retries_->first_rejected >= host_.listener_grace) return false;
  // The peer answered, so this attempt does not use up a retry.
  retries_->left = std::min<uint8_t>(retries_->left + 1, Options::kMaxRetries);
  timer_.start(now + kInterval);
  return true;
}

void Exchange::stop_retrying() {
  last_sent_.reset();
  retries_.reset();
  timer_.stop();
}

void Exchange::send_once(const Message& message) {
  stop_retrying();
  host_.send(path_, last_sent_.emplace(encode(message)));
}

void Exchange::answer_duplicate() {
  ++host_.counters.duplicate;
  if (last_sent_) host_.send(path_, *last_sent_);
}

void Exchange::linger(Duration time, Time now) {
  if (retries_) stop_retrying();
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
  orphans_.splice(orphans_.end(), exchange.own_orphan_node_);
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
  orphans_.erase(exchange.orphan_node_);
  exchanges_.erase(exchange.id());
}

void ExchangeTable::clear() {
  orphans_.clear();
  exchanges_.clear();
}

}  // namespace uroce::cm
