// The bytes that a checked message carries.
#pragma once

#include "app/testpmd/traffic/plan.h"
#include "roce/base/bytes.h"

namespace uroce::testpmd {

/// Differs from message to message and from word to word, so that stale and misplaced bytes show.
class Pattern {
 public:
  /// For the message with this number among those of the QP with this index.
  Pattern(uint64_t seed, uint32_t qp_index, uint64_t number);

  void fill(MutableBytes bytes) const;

  /// Throws an Error that names the first wrong byte, and calls these bytes message `number`.
  void check(Bytes bytes, uint64_t number) const;

 private:
  [[nodiscard]] uint8_t byte_at(size_t offset) const;

  uint64_t first_word_;
  uint32_t qp_index_;
};

/// The pattern of a message, given the layout of its target. What a READ finds is fixed by its
/// slot, and so is a UC WRITE, whose slot may be written again at any time.
inline Pattern pattern_of(const Plan& plan, const Layout& target, uint32_t qp_index,
                          uint64_t number) {
  const bool by_slot =
      plan.family() == Family::kRead || (plan.family() == Family::kWrite && !plan.reliable());
  return {plan.seed, qp_index, by_slot ? number % target.slots : number};
}

/// Throws the Error of a failed check: "message N of QP L" and then `fault`.
[[noreturn]] void fail_check(uint32_t qp_index, uint64_t number, std::string_view fault);

/// Fails the check unless the receive has the plan's size.
void check_length(const Plan& plan, uint32_t qp_index, uint64_t number, const ibv_wc& receive);

}  // namespace uroce::testpmd
