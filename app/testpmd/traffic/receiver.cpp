// Checks what each completion announces, and only then posts its receive again.
#include <arpa/inet.h>

#include "app/testpmd/traffic/pattern.h"
#include "app/testpmd/traffic/traffic.h"
#include "roce/base/error.h"

namespace uroce::testpmd {
namespace {

class Receiver final : public Traffic {
 public:
  explicit Receiver(const QpSet& qp_set) : qp_set_(qp_set), plan_(qp_set.plan()), next_(plan_.qps) {
    for (size_t index = 0; index < kBurst; ++index) {
      sges_[index] = qp_set.sge(0, 0);
      receives_[index] = {.sg_list = &sges_[index],
                          .num_sge = plan_.family() == Family::kSend && plan_.size != 0 ? 1 : 0};
    }
    const uint32_t depth = receive_depth(plan_, Role::kTarget);
    for (uint32_t qp_index = 0; qp_index < plan_.qps; ++qp_index) {
      for (uint32_t slot = 0; slot < depth; ++slot) {
        post_receive(qp_set.qp(qp_index), prepare(0, {qp_index, slot}));
      }
    }
  }

  bool step() override {
    const auto completions = poll_completions(qp_set_.cq(), completions_);
    if (plan_.check) {
      for (const ibv_wc& completion : completions) check(completion);
    } else {
      totals_.messages += completions.size();
    }
    repost(completions);
    return !completions.empty();
  }

  void verify_count(uint64_t messages) override {
    for (bool more = true; more;) more = step();
    if (plan_.reliable && totals_.messages != messages) {
      refuse(EBADMSG, messages, " messages were completed, but ", totals_.messages, " arrived");
    }
  }

 private:
  static constexpr size_t kBurst = 64;

  /// The id of a receive.
  struct Place {
    uint32_t qp_index;
    uint32_t slot;
  };

  static Place place_of(const ibv_wc& completion) { return std::bit_cast<Place>(completion.wr_id); }

  ibv_recv_wr& prepare(size_t index, Place place) {
    if (plan_.check) sges_[index] = qp_set_.sge(place.qp_index, place.slot);
    receives_[index].wr_id = std::bit_cast<uint64_t>(place);
    return receives_[index];
  }

  /// One list for each run of completions from the same QP.
  void repost(std::span<const ibv_wc> completions) {
    size_t first = 0;
    for (size_t index = 0; index < completions.size(); ++index) {
      const Place place = place_of(completions[index]);
      const size_t next = index + 1;
      const bool last =
          next == completions.size() || place_of(completions[next]).qp_index != place.qp_index;
      prepare(index, place).next = last ? nullptr : &receives_[next];
      if (!last) continue;
      post_receive(qp_set_.qp(place.qp_index), receives_[first]);
      first = next;
    }
  }

  void check(const ibv_wc& completion) {
    const auto [qp_index, slot] = place_of(completion);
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
    if (plan_.reliable && ahead != 0) {
      fail_check(qp_index, next, text("has the immediate ", ntohl(completion.imm_data)));
    }
    const uint64_t number = next + ahead;
    if (completion.byte_len != plan_.size) {
      fail_check(qp_index, number, text("has ", completion.byte_len, " bytes, not ", plan_.size));
    }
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
    pattern_of(plan_, qp_set_.layout(), qp_index, number)
        .check(qp_set_.slot(qp_index, slot), number);
    totals_.checked_bytes += plan_.size;
    ++totals_.messages;
  }

  const QpSet& qp_set_;
  const Plan plan_;
  /// The number of each QP's next message.
  std::vector<uint64_t> next_;
  std::array<ibv_wc, kBurst> completions_{};
  std::array<ibv_recv_wr, kBurst> receives_{};
  std::array<ibv_sge, kBurst> sges_{};
};

}  // namespace

std::unique_ptr<Traffic> make_receiver(const QpSet& qp_set) {
  return std::make_unique<Receiver>(qp_set);
}

}  // namespace uroce::testpmd
