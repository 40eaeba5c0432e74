#include "test/fuzz/guarded_memory.h"

// Null without AddressSanitizer.
extern "C" [[gnu::weak]] void __asan_poison_memory_region(const volatile void*, size_t);
extern "C" [[gnu::weak]] void __asan_unpoison_memory_region(const volatile void*, size_t);

namespace uroce::fuzz {
namespace {

constexpr size_t kGuardSize = 4096;
constexpr uint8_t kGuardByte = 0xEE;
constexpr size_t kRegionStride = kGuardSize + GuardedMemory::kRegionSize;
constexpr uint32_t kWindowStart = 1024;
constexpr uint32_t kWindowSize = 4096;
/// Every region has the same, so that no run depends on where the heap lies.
constexpr uint64_t kIova = 0x7000'0000'0000;

constexpr size_t start_of(size_t region) { return kGuardSize + region * kRegionStride; }

uint64_t place_in(Input& input, uint64_t start, uint32_t length, uint32_t size) {
  const uint32_t last = length - std::min(size, length);
  return input.around(start + input.pick<uint32_t>({0, last, last, last / 16 * 8}));
}

void unpoison(const std::vector<uint8_t>& bytes) {
  if (__asan_unpoison_memory_region) __asan_unpoison_memory_region(bytes.data(), bytes.size());
}

}  // namespace

GuardedMemory::GuardedMemory(ibv_pd* pd)
    : bytes_(start_of(kKinds), kGuardByte), window_(test::must(ibv_alloc_mw(pd, IBV_MW_TYPE_2))) {
  constexpr std::array<int, kKinds> kRights = {
      test::kFullAccess,      test::kFullAccess,
      IBV_ACCESS_REMOTE_READ, IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_MW_BIND,
      IBV_ACCESS_LOCAL_WRITE, test::kFullAccess};
  for (size_t kind = 0; kind < kKinds; ++kind) {
    ibv_pd* owner = kind == kForeign ? test::must(uroce_alloc_pd(pd->context)) : pd;
    regions_[kind] = test::must(
        uroce_reg_mr_iova(owner, &bytes_[start_of(kind)], kRegionSize, kIova, kRights[kind]));
    keys_[kind] = regions_[kind]->rkey;
  }
  for (size_t kind = 0; kind <= kKinds; ++kind) forbid(start_of(kind) - kGuardSize, kGuardSize);
  forbid(start_of(kUnderWindow), kWindowStart);
  forbid(start_of(kUnderWindow) + kWindowStart + kWindowSize,
         kRegionSize - kWindowStart - kWindowSize);
  forbid(start_of(kLocalOnly), kRegionSize);
  forbid(start_of(kForeign), kRegionSize);
  fixed_.emplace_back(start_of(kReadOnly), kRegionSize);
}

GuardedMemory::~GuardedMemory() { unpoison(bytes_); }

void GuardedMemory::forbid(size_t offset, size_t size) {
  fixed_.emplace_back(offset, size);
  if (__asan_poison_memory_region) __asan_poison_memory_region(&bytes_[offset], size);
}

test::Remote GuardedMemory::remote(Input& input, uint32_t size) const {
  const uint32_t choice = input.below(32);
  if (choice >= 29) {
    return {place_in(input, kIova + kWindowStart, kWindowSize, size), window_->rkey};
  }
  const uint32_t key = input.around(keys_[choice >= 23 ? choice - 23 : uint32_t{kOpen}]);
  return {place_in(input, kIova, kRegionSize, size), key};
}

std::vector<ibv_sge> GuardedMemory::local(Input& input, uint32_t size) const {
  const uint32_t choice = input.below(64);
  const uint32_t key = keys_[choice == 63 ? uint32_t{kReadOnly} : choice / 60];
  // The last piece ends where the region does.
  uint64_t address = kIova + kRegionSize - size;
  std::vector<ibv_sge> sges;
  for (uint32_t pieces = choice % 8 < 6 ? 1 : choice % 8 - 4; pieces > 0; --pieces) {
    sges.push_back({address, size / pieces, key});
    address += size / pieces;
    size -= size / pieces;
  }
  return sges;
}

ibv_mw_bind_info GuardedMemory::window_range() const {
  return {regions_[kUnderWindow], kIova + kWindowStart, kWindowSize,
          IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC};
}

void GuardedMemory::revoke() {
  if (regions_[kRevocable] == nullptr) return;
  test::must(uroce_dereg_mr(std::exchange(regions_[kRevocable], nullptr)));
  std::memset(&bytes_[start_of(kRevocable)], kGuardByte, kRegionSize);
  forbid(start_of(kRevocable), kRegionSize);
}

void GuardedMemory::check() {
  static const std::vector<uint8_t> kUntouched(kRegionSize, kGuardByte);
  unpoison(bytes_);
  for (const auto& [offset, size] : fixed_) {
    CHECK(std::memcmp(&bytes_[offset], kUntouched.data(), size) == 0);
  }
}

}  // namespace uroce::fuzz
