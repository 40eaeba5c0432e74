// Hands out QP numbers and CM communication ids. A peer may go on sending to such a number after
// its object is gone, so a freed number rests for a set time before it is used again.
//
// The numbers are divided into 65,536 blocks, which are the unit of resting and, on a shared
// device, of ownership. A secret permutation scatters each block's numbers over the whole range.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "roce/base/permutation.h"
#include "roce/base/time.h"

namespace uroce::roce {

/// Longer than the CM's 69 s of retries and the timewait after them. It is also TCP's bound on the
/// life of a packet.
inline constexpr Duration kNumberRest = std::chrono::minutes(2);
inline constexpr Duration kLongestNumberRest = std::chrono::minutes(10);

/// Records which blocks are owned, and until when the others rest.
class BlockLedger {
 public:
  static constexpr uint32_t kBlocks = 65'536;

  virtual ~BlockLedger() = default;

  /// Maps the positions 0, 1, 2... to numbers. A block is a run of positions.
  virtual const Permutation& permutation() = 0;
  [[nodiscard]] virtual Time now() const = 0;

  /// Goes round the blocks, and claims the next that has no owner and has rested.
  virtual std::optional<uint32_t> claim_next() = 0;
  /// Claims a block even if it is resting. False if another process owns it.
  virtual bool claim(uint32_t block) = 0;
  virtual void release(uint32_t block, Time rests_until) noexcept = 0;
};

/// The ledger of a device that one process has to itself.
class LocalLedger final : public BlockLedger {
 public:
  LocalLedger(const Permutation& permutation, std::function<Time()> clock)
      : permutation_(permutation), clock_(std::move(clock)) {}

  const Permutation& permutation() override { return permutation_; }
  [[nodiscard]] Time now() const override { return clock_(); }
  std::optional<uint32_t> claim_next() override;
  bool claim(uint32_t block) override;
  void release(uint32_t block, Time rests_until) noexcept override;

 private:
  Permutation permutation_;
  std::function<Time()> clock_;
  /// By block, as far as any has been claimed. An owned block has kNever.
  std::vector<Time> rests_until_;
  uint32_t cursor_ = 0;
};

class NumberPool {
 public:
  /// `bits` is the width of the numbers, and `noun` names them in errors.
  NumberPool(std::unique_ptr<BlockLedger> ledger, int bits, const char* noun)
      : ledger_(std::move(ledger)), block_size_(block_size(bits)), noun_(noun) {}

  static constexpr uint32_t block_size(int bits) {
    return static_cast<uint32_t>((uint64_t{1} << bits) / BlockLedger::kBlocks);
  }

  /// The next number that has rested and that `is_free` agrees to, which must refuse those in use.
  /// Throws Error if none has rested.
  uint32_t take(const std::function<bool(uint32_t)>& is_free);
  /// Takes a free number of the caller's choice, rested or not. False if another process owns its
  /// block.
  bool take_fixed(uint32_t number);
  void give_back(uint32_t number, Duration rest) noexcept;

 private:
  struct Block {
    uint32_t numbers_in_use = 0;
    /// The program chose one of the block's numbers, so the block is never released. Other
    /// processes cache a block's owner, and could miss a new owner that chose the same number.
    bool had_fixed_number = false;
    Time rests_until = Time::min();
  };

  void open_next_block();
  /// An owned block whose freed numbers have all rested.
  std::optional<uint32_t> rested_own_block();
  void release_if_unused(uint32_t block) noexcept;

  std::unique_ptr<BlockLedger> ledger_;
  uint32_t block_size_;
  const char* noun_;
  std::map<uint32_t, Block> owned_;
  /// The block that take() is working through, and the offset of its next number.
  std::optional<uint32_t> open_;
  uint32_t next_offset_ = 0;
  uint32_t last_reopened_ = 0;
};

}  // namespace uroce::roce
