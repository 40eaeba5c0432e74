#include "roce/resource/qp_table.h"

#include <algorithm>

namespace uroce::roce {
namespace {

NumberPool pool_on(std::unique_ptr<BlockLedger> ledger) {
  return {std::move(ledger), QpTable::kBits, "QP numbers"};
}

uint32_t seconds_of(Duration rest) {
  return static_cast<uint32_t>(std::chrono::ceil<std::chrono::seconds>(rest).count());
}

}  // namespace

QpTable::QpTable(const IdPolicy& policy, std::function<Time()> clock)
    : pool_(pool_on(std::make_unique<LocalLedger>(
          policy.predictable ? Permutation() : Permutation(kBits, policy.new_secret()),
          std::move(clock)))) {
  if (policy.predictable) small_numbers_.emplace(policy, kFirstNumber);
}

void QpTable::share(std::unique_ptr<BlockLedger> ledger) noexcept {
  pool_ = pool_on(std::move(ledger));
  for (IdMap::Entry& entry : map_.entries()) entry.note = 0;
}

uint32_t QpTable::add(Qp& qp) {
  const auto take_small = [this](uint32_t number) { return pool_.take_fixed(number); };
  const auto is_free = [this](uint32_t number) {
    return number >= kFirstNumber && QpNumber{number} != kMulticastQp && !map_.contains(number);
  };
  map_.reserve_one();
  const uint32_t number =
      small_numbers_ ? small_numbers_->next(map_, take_small) : pool_.take(is_free);
  map_.put({number, seconds_of(kUnconnectedRest), &qp});
  return number;
}

bool QpTable::add_as(uint32_t number, Qp& qp) {
  map_.reserve_one();
  if (find(number) != nullptr || !pool_.take_fixed(number)) return false;
  map_.put({number, seconds_of(kUnconnectedRest), &qp});
  return true;
}

void QpTable::note_connected(uint32_t number, Duration retry_time) {
  uint32_t& rest = map_.at(number).note;
  if (rest == 0) return;
  rest = std::max(rest, seconds_of(std::min(kNumberRest + retry_time, kLongestNumberRest)));
}

void QpTable::remove(uint32_t number) noexcept {
  const std::chrono::seconds rest(map_.at(number).note);
  if (rest.count() != 0) pool_.give_back(number, rest);
  if (small_numbers_) {
    small_numbers_->release(map_, number);
  } else {
    map_.erase(number);
  }
}

}  // namespace uroce::roce
