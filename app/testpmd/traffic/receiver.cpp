// Checks what each completion announces, and only then posts its receive again.
#include <arpa/inet.h>

#include "app/testpmd/traffic/pattern.h"
#include "app/testpmd/traffic/receive_poster.h"
#include "app/testpmd/traffic/traffic.h"

namespace uroce::testpmd {
namespace {

class Receiver final : public Traffic {
 public:
  explicit Receiver(const QpSet& qp_set)
      : qp_set_(qp_set),
        plan_(qp_set.plan()),
        layout_(layout_of(plan_, Role::kTarget)),
        next_(plan_.qps),
        receives_(qp_set, Role::kTarget, layout_.slots) {}

  bool step() override {
    const auto completions = poll_completions(qp_set_.receive_cq(), completions_);
    if (plan_.check) {
      for (const ibv_wc& completion : completions) check(completion);
    } else {
      totals_.messages += completions.size();
    }
    for (const ibv_wc& completion : completions) receives_.add(ReceivePoster::place_of(completion));
    receives_.flush();
    return !completions.empty();
  }

  void verify_count(uint64_t messages) override {
    for (bool more = true; more;) more = step();
    if (plan_.reliable() && totals_.messages != messages) {
      refuse(EBADMSG, messages, " messages were completed, but ", totals_.messages, " arrived");
    }
  }

 private:
  void check(const ibv_wc& completion) {
    const auto [qp_index, slot] = ReceivePoster::place_of(completion);
    uint64_t& next = next_[qp_index];
    const int32_t ahead = announced(completion, qp_index);
    if (plan_.marks_batches()) {
      if (ahead < 1 || static_cast<uint32_t>(ahead) > plan_.batch) {
        fail_check(qp_index, next,
                   text("begins a batch that is marked as ", ahead, " messages long"));
      }
      for (int32_t count = 0; count < ahead; ++count, ++next) check_bytes(qp_index, next, next);
      return;
    }
    if (plan_.reliable() && ahead != 0) {
      fail_check(qp_index, next, text("has the immediate ", ntohl(completion.imm_data)));
    }
    const uint64_t number = next + ahead;
    check_length(plan_, qp_index, number, completion);
    check_bytes(qp_index, number, plan_.family() == Family::kSend ? slot : number);
    next = number + 1;
  }

  /// How far the immediate, which is the low half of a number, is past the next message.
  [[nodiscard]] int32_t announced(const ibv_wc& completion, uint32_t qp_index) const {
    if (plan_.operation == Operation::kSend) return 0;
    if ((completion.wc_flags & IBV_WC_WITH_IMM) == 0) {
      fail_check(qp_index, next_[qp_index], "has no immediate");
    }
    return static_cast<int32_t>(ntohl(completion.imm_data) -
                                static_cast<uint32_t>(next_[qp_index]));
  }

  void check_bytes(uint32_t qp_index, uint64_t number, uint64_t slot) {
    pattern_of(plan_, layout_, qp_index, number)
        .check(qp_set_.slot(layout_.offset(qp_index, slot)), number);
    totals_.checked_bytes += plan_.size;
    ++totals_.messages;
  }

  const QpSet& qp_set_;
  const Plan plan_;
  const Layout layout_;
  /// The number of each QP's next message.
  std::vector<uint64_t> next_;
  ReceivePoster receives_;
  std::array<ibv_wc, ReceivePoster::kBurst> completions_{};
};

}  // namespace

std::unique_ptr<Traffic> make_receiver(const QpSet& qp_set) {
  return std::make_unique<Receiver>(qp_set);
}

}  // namespace uroce::testpmd
