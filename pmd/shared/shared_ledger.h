// The blocks of QP numbers or of CM ids on a shared device. A block's owner holds a lock in the
// registry. The device's file records when a freed block may be used again, since that time may
// come after its process has ended.
#pragma once

#include <functional>

#include "pmd/shared/claims.h"
#include "roce/resource/number_pool.h"

namespace uroce::shared {

class SharedLedger : public roce::BlockLedger {
 public:
  /// `claims` attaches to the device if need be, and throws Error if it cannot.
  SharedLedger(std::function<Claims&()> claims, Claims::Numbers numbers)
      : claims_(std::move(claims)), numbers_(numbers) {}

  const Permutation& permutation() override { return claims_().permutation(numbers_); }
  /// CLOCK_MONOTONIC, since the processes' ports need not have one clock.
  [[nodiscard]] Time now() const override;
  std::optional<uint32_t> claim_next() override;
  bool claim(uint32_t block) override;
  void release(uint32_t block, Time rests_until) noexcept override;

 private:
  /// Takes the block's lock. False if any process has it, this one included.
  bool lock(uint32_t block);
  void start_rest_if_abandoned(uint32_t block);
  [[nodiscard]] bool has_rested(uint32_t block) const;
  /// The block must be locked.
  void mark_claimed(uint32_t block);

  std::function<Claims&()> claims_;
  Claims::Numbers numbers_;
};

}  // namespace uroce::shared
