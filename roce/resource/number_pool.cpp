#include "roce/resource/number_pool.h"

#include <algorithm>
#include <utility>

#include "roce/base/error.h"

namespace uroce::roce {

std::optional<uint32_t> LocalLedger::claim_next() {
  const Time time = now();
  for (uint32_t step = 0; step < kBlocks; ++step) {
    const uint32_t block = std::exchange(cursor_, (cursor_ + 1) % kBlocks);
    if ((block >= rests_until_.size() || rests_until_[block] <= time) && claim(block)) return block;
  }
  return {};
}

bool LocalLedger::claim(uint32_t block) {
  if (block >= rests_until_.size()) rests_until_.resize(block + 1, Time::min());
  rests_until_[block] = kNever;
  return true;
}

void LocalLedger::release(uint32_t block, Time rests_until) noexcept {
  rests_until_[block] = rests_until;
}

uint32_t NumberPool::take(const std::function<bool(uint32_t)>& is_free) {
  for (;;) {
    if (!open_ || next_offset_ == block_size_) open_next_block();
    const uint32_t block = open_.value_or(0);
    const uint32_t number = ledger_->permutation().forward(block * block_size_ + next_offset_++);
    if (!is_free(number)) continue;
    ++owned_.at(block).numbers_in_use;
    return number;
  }
}

bool NumberPool::take_fixed(uint32_t number) {
  const uint32_t block = ledger_->permutation().inverse(number) / block_size_;
  if (!owned_.contains(block)) {
    if (!ledger_->claim(block)) return false;
    owned_[block].rests_until = ledger_->now() + kLongestNumberRest;
  }
  Block& owned = owned_.at(block);
  owned.had_fixed_number = true;
  ++owned.numbers_in_use;
  return true;
}

void NumberPool::give_back(uint32_t number, Duration rest) noexcept {
  const uint32_t position = ledger_->permutation().inverse(number);
  const uint32_t block = position / block_size_;
  Block& owned = owned_.find(block)->second;
  --owned.numbers_in_use;
  owned.rests_until = std::max(owned.rests_until, ledger_->now() + rest);
  // take() must not come to this number, so it leaves the rest of the block unused.
  if (block == open_ && position % block_size_ >= next_offset_) open_.reset();
  if (block != open_) release_if_unused(block);
}

void NumberPool::open_next_block() {
  // One long-lived number keeps its whole block from the other processes. So a process that has
  // many blocks reuses those before it claims more.
  constexpr size_t kManyBlocks = 4096;
  if (open_) release_if_unused(*std::exchange(open_, std::nullopt));
  std::optional<uint32_t> block;
  if (owned_.size() >= kManyBlocks) block = rested_own_block();
  if (!block) block = ledger_->claim_next();
  if (!block) block = rested_own_block();
  if (!block) {
    refuse(EAGAIN, "all ", noun_,
           " are in use, or were freed too recently to be used again: create them more slowly");
  }
  owned_.try_emplace(*block);
  open_ = block;
  next_offset_ = 0;
}

std::optional<uint32_t> NumberPool::rested_own_block() {
  const Time now = ledger_->now();
  const auto is_usable = [&](const auto& entry) {
    return entry.second.rests_until <= now && entry.second.numbers_in_use <= block_size_ / 2;
  };
  auto found = std::find_if(owned_.upper_bound(last_reopened_), owned_.end(), is_usable);
  if (found == owned_.end()) found = std::ranges::find_if(owned_, is_usable);
  if (found == owned_.end()) return {};
  return last_reopened_ = found->first;
}

void NumberPool::release_if_unused(uint32_t block) noexcept {
  const auto entry = owned_.find(block);
  if (entry->second.numbers_in_use != 0 || entry->second.had_fixed_number) return;
  ledger_->release(block, entry->second.rests_until);
  owned_.erase(entry);
}

}  // namespace uroce::roce
