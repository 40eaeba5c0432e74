#include "test/sim/block.h"

#include <algorithm>

namespace uroce::sim {
namespace {

using test::must;

constexpr size_t kGuardSize = 32;
/// test::pattern() makes no even byte.
constexpr uint8_t kRevokedByte = 0xDE;
constexpr uint64_t kChosenIova = 0xABCD'0000'0000'0000;

}  // namespace

Block::Block(Dice& dice, ibv_pd* pd, const Spec& spec)
    : size_(spec.size),
      start_(kGuardSize + spec.skew),
      null_(spec.registration == Registration::null),
      memory_(test::pattern((start_ + size_ + kGuardSize) / 4 * 4, dice.next())) {
  if (null_) std::fill_n(&memory_[start_], size_, 0);
  expected_ = memory_;
  address_ = reinterpret_cast<uintptr_t>(&memory_[start_]);
  region_ = must(register_as(spec, pd));
  lkey_ = region_->lkey;
  remote_ = {address_, region_->rkey};
}

ibv_mr* Block::register_as(const Spec& spec, ibv_pd* pd) {
  uint8_t* const start = &memory_[start_];
  const size_t length = std::max(size_, 1U);
  const int unbindable = spec.access & ~IBV_ACCESS_MW_BIND;
  switch (spec.registration) {
    case Registration::plain:
      break;
    case Registration::chosen_iova:
      address_ += kChosenIova;
      return uroce_reg_mr_iova(pd, start, length, address_, spec.access);
    case Registration::zero_based:
      address_ = 0;
      return uroce_reg_mr(pd, start, length, unbindable | IBV_ACCESS_ZERO_BASED);
    case Registration::reregistered: {
      ibv_mr* region = must(uroce_reg_mr(pd, memory_.data(), kGuardSize, 0));
      must(uroce_rereg_mr(region, IBV_REREG_MR_CHANGE_TRANSLATION | IBV_REREG_MR_CHANGE_ACCESS,
                          nullptr, start, length, spec.access));
      return region;
    }
    case Registration::on_demand:
      return uroce_reg_mr(pd, start, length, unbindable | IBV_ACCESS_ON_DEMAND);
    case Registration::implicit:
      return uroce_reg_mr(pd, nullptr, SIZE_MAX, unbindable | IBV_ACCESS_ON_DEMAND);
    case Registration::device:
      return register_on_device(pd, unbindable);
    case Registration::null:
      return ibv_alloc_null_mr(pd);
  }
  return uroce_reg_mr(pd, start, length, spec.access);
}

ibv_mr* Block::register_on_device(ibv_pd* pd, int access) {
  ibv_alloc_dm_attr attr{.length = memory_.size(), .log_align_req = 3};
  device_memory_ = must(ibv_alloc_dm(pd->context, &attr));
  must(ibv_memcpy_to_dm(device_memory_, 0, memory_.data(), memory_.size()));
  address_ = 0;
  return ibv_reg_dm_mr(pd, device_memory_, start_, std::max(size_, 1U),
                       access | IBV_ACCESS_ZERO_BASED);
}

Data Block::whole() const {
  if (revoked()) return last_seen_;
  Data bytes = memory_;
  if (device_memory_ != nullptr) {
    must(ibv_memcpy_from_dm(bytes.data(), device_memory_, 0, bytes.size()));
  }
  return bytes;
}

Data Block::contents() const {
  if (!revoked() && device_memory_ == nullptr) return {&memory_[start_], &memory_[start_ + size_]};
  const Data bytes = whole();
  return {&bytes[start_], &bytes[start_ + size_]};
}

Data Block::predicted() const {
  Data bytes(&expected_[start_], &expected_[start_ + size_]);
  for (const Write& write : promised_) {
    std::ranges::copy(write.data, bytes.data() + (write.start - start_));
  }
  return bytes;
}

size_t Block::promise(uint32_t offset, Bytes data) {
  if (null_) data = {};
  promised_.push_back({start_ + offset, Data(data.begin(), data.end())});
  return kept_ + promised_.size();
}

void Block::keep(size_t ticket) {
  for (; kept_ < ticket; ++kept_) {
    std::ranges::copy(promised_.front().data, &expected_[promised_.front().start]);
    promised_.pop_front();
  }
  check();
}

void Block::check() const {
  if (!revoked() && device_memory_ == nullptr && memory_ == expected_) return;
  const Data actual = whole();
  if (actual == expected_) return;
  for (size_t at = 0; at < actual.size(); ++at) {
    if (open_ && at == start_) at += size_;
    if (actual[at] == expected_[at]) continue;
    const auto explains = [&](const Write& write) {
      return at - write.start < write.data.size() && write.data[at - write.start] == actual[at];
    };
    require(std::ranges::any_of(promised_, explains), "byte ", static_cast<int64_t>(at - start_),
            " of the ", size_, " under key ", lkey_, " is ", actual[at], ", not ", expected_[at]);
  }
}

void Block::revoke() {
  if (revoked()) return;
  if (window_ != nullptr) must(ibv_dealloc_mw(window_));
  must(uroce_dereg_mr(region_));
  last_seen_ = whole();
  region_ = nullptr;
  if (device_memory_ != nullptr) must(ibv_free_dm(device_memory_));
  std::ranges::fill(memory_, kRevokedByte);
  check();
}

void Block::check_untouched() const {
  require(memory_ == Data(memory_.size(), kRevokedByte), "the memory under key ", lkey_,
          " was written after it was deregistered");
}

}  // namespace uroce::sim
