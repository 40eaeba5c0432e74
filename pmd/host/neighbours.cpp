#include "pmd/host/neighbours.h"

#include "roce/base/error.h"

namespace uroce::pmd {
namespace {

// The wait after each request, 3 s in all. The first are short, since a lost request would
// otherwise hold up a connection for far longer than any RoCE timeout.
constexpr std::array<uint16_t, 10> kWaitMilliseconds = {10,  20,  40,  80,  150,
                                                        300, 600, 600, 600, 600};

// How many requests are unicast. A neighbour that ignores them may have a new MAC, so the later
// ones are broadcast.
constexpr uint8_t kUnicastRequests = 3;

// With more resolutions than this under way, a new one sends only the last few requests. Each frame
// of a flood from forged addresses would otherwise cause ten broadcasts.
constexpr size_t kManySearches = 1024;
constexpr uint8_t kFewRequests = 3;

}  // namespace

wire::NextHop Neighbours::find(const IpAddress& address, Time now) {
  using Hop = wire::NextHop::State;
  auto item = table_.find(address);
  if (item == table_.end()) {
    if (table_.size() >= kCapacity) {
      ++counters_.neighbour_table_full;
      overflowed_ = true;
      return {};
    }
    item = add(address);
    enter(item, State::asking, now);
    if (searches_ > kManySearches) item->second.requests = kWaitMilliseconds.size() - kFewRequests;
  }
  const Entry& entry = item->second;
  if (entry.state == State::stale) enter(item, State::checking, now);
  if (entry.has_mac()) return {Hop::resolved, entry.mac};
  return {entry.state == State::asking ? Hop::pending : Hop::unreachable};
}

std::optional<MacAddress> Neighbours::known_mac(const IpAddress& address) const {
  const auto item = table_.find(address);
  if (item == table_.end() || !item->second.has_mac()) return std::nullopt;
  return item->second.mac;
}

bool Neighbours::is_permanent(const IpAddress& address) const {
  const auto item = table_.find(address);
  return item != table_.end() && item->second.state == State::permanent;
}

std::optional<Neighbours::Listed> Neighbours::next(const std::optional<IpAddress>& after) const {
  static constexpr std::array kStates{"asking", "failed",   "trusted",
                                      "stale",  "checking", "permanent"};
  const auto item = after ? table_.upper_bound(*after) : table_.begin();
  if (item == table_.end()) return std::nullopt;
  const Entry& entry = item->second;
  return Listed{item->first, kStates.at(static_cast<size_t>(entry.state)),
                entry.has_mac() ? entry.mac : MacAddress{}};
}

void Neighbours::learn(const IpAddress& address, const MacAddress& mac, Evidence evidence,
                       Time now) {
  auto item = table_.find(address);
  if (item == table_.end()) {
    if (evidence != Evidence::question || table_.size() >= kUnaskedCapacity) return;
    try {
      item = add(address);
    } catch (const std::bad_alloc&) {
      return;
    }
    item->second.mac = mac;
    return enter(item, State::stale, now + kUnused);
  }
  Entry& entry = item->second;
  if (entry.state == State::permanent) return;
  const bool changed = !entry.has_mac() || entry.mac != mac;
  entry.mac = mac;
  has_changed_ |= changed;
  if (evidence == Evidence::answer) {
    // Rounding to whole seconds lets many neighbours go stale together, in one change of epoch.
    enter(item, State::trusted, std::chrono::ceil<std::chrono::seconds>(now + kTrusted));
  } else if (changed) {
    enter(item, State::stale, now + kUnused);
  }
}

void Neighbours::set_permanent(const IpAddress& address, const MacAddress& mac) {
  if (table_.size() >= kCapacity && !table_.contains(address)) {
    refuse(ENOSPC, "the port has all of its ", kCapacity, " neighbours: remove one first");
  }
  const auto item = add(address);
  item->second.mac = mac;
  enter(item, State::permanent, kNever);
  has_changed_ = true;
}

void Neighbours::forget(const IpAddress& address) {
  const auto item = table_.find(address);
  if (item == table_.end()) return;
  remove(item);
  has_changed_ = true;
}

void Neighbours::confirm_all(Time now) {
  for (auto item = table_.begin(); item != table_.end(); ++item) {
    if (!item->second.has_mac()) {
      enter(item, State::asking, now);
    } else if (item->second.state != State::permanent) {
      enter(item, State::stale, now + kUnused);
    }
  }
  has_changed_ = true;
}

std::optional<Neighbours::Request> Neighbours::next_request(Time now) {
  while (next_timer() <= now) {
    if (auto request = expire(table_.find(timers_.begin()->second), now)) return request;
  }
  return std::nullopt;
}

// Each reported change makes every waiting QP look its neighbour up again. A flood fills the table
// and changes it all the time, so a large table reports changes less often.
bool Neighbours::take_change(Time now) {
  constexpr Duration kGatheringTime = std::chrono::milliseconds(25);
  if (!has_changed_ || now < next_report_) return false;
  next_report_ = table_.size() >= kUnaskedCapacity ? now + kGatheringTime : Time();
  has_changed_ = false;
  return true;
}

std::optional<Neighbours::Request> Neighbours::expire(Table::iterator item, Time now) {
  Entry& entry = item->second;
  if (entry.state == State::trusted) {
    // Reporting the change makes the QPs that still use the neighbour look it up, which confirms
    // it.
    enter(item, State::stale, now + kUnused);
    has_changed_ = true;
  } else if (entry.state == State::failed || entry.state == State::stale) {
    has_changed_ |= entry.state == State::failed || std::exchange(overflowed_, false);
    remove(item);
  } else if (entry.requests == kWaitMilliseconds.size()) {
    enter(item, State::failed, now + kGivenUp);
    ++counters_.neighbour_failures;
    has_changed_ = true;
  } else {
    Request request{item->first};
    if (entry.has_mac() && entry.requests < kUnicastRequests) request.mac = entry.mac;
    schedule(item, now + std::chrono::milliseconds(kWaitMilliseconds[entry.requests++]));
    ++counters_.neighbour_requests;
    return request;
  }
  return std::nullopt;
}

void Neighbours::enter(Table::iterator item, State state, Time due) {
  if (item->second.state == State::asking) --searches_;
  if (state == State::asking) ++searches_;
  item->second.state = state;
  item->second.requests = 0;
  schedule(item, due);
}

void Neighbours::schedule(Table::iterator item, Time due) {
  auto timer = timers_.extract({std::exchange(item->second.due, due), item->first});
  timer.value().first = due;
  timers_.insert(std::move(timer));
}

Neighbours::Table::iterator Neighbours::add(const IpAddress& address) {
  decltype(timers_) timer{{kNever, address}};
  const auto [item, is_new] = table_.try_emplace(address);
  if (is_new) timers_.merge(timer);
  return item;
}

void Neighbours::remove(Table::iterator item) {
  if (item->second.state == State::asking) --searches_;
  timers_.erase({item->second.due, item->first});
  table_.erase(item);
}

}  // namespace uroce::pmd
