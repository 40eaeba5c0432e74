// Checks what each completion announces, and only then posts its receive again.
#include <arpa/inet.h>

#include "app/testpmd/pattern.h"
#include "app/testpmd/traffic.h"
#include "roce/base/error.h"

namespace uroce::testpmd {
namespace {

class Receiver final : public Traffic {
 public:
  explicit Receiver(const Lanes& lanes) : lanes_(lanes), plan_(lanes.plan()), next_(plan_.qps) {
    for (size_t index = 0; index < kBurst; ++index) {
      pieces_[index] = lanes.piece(0, 0);
      receives_[index] = {.sg_list = &pieces_[index],
                          .num_sge = plan_.family() == Family::kSend && plan_.size != 0 ? 1 : 0};
    }
    const uint32_t depth = receive_depth(plan_, Role::kTarget);
    for (uint32_t lane = 0; lane < plan_.qps; ++lane) {
      for (uint32_t slot = 0; slot < depth; ++slot) {
        post_receive(lanes.qp(lane), prepare(0, {lane, slot}));
      }
    }
  }

  bool step() override {
    const auto completions = poll_completions(lanes_.cq(), completions_);
    if (plan_.check) {
      for (const ibv_wc& completion : completions) check(completion);
    } else {
      totals_.messages += completions.size();
    }
    repost(completions);
    return !completions.empty();
  }

  void settle(uint64_t messages) override {
    for (bool more = true; more;) more = step();
    if (plan_.reliable && totals_.messages != messages) {
      refuse(EBADMSG, messages, " messages were completed, but ", totals_.messages, " arrived");
    }
  }

 private:
  static constexpr size_t kBurst = 64;

  /// The id of a receive.
  struct Place {
    uint32_t lane;
    uint32_t slot;
  };

  static Place place_of(const ibv_wc& completion) { return std::bit_cast<Place>(completion.wr_id); }

  ibv_recv_wr& prepare(size_t index, Place place) {
    if (plan_.check) pieces_[index] = lanes_.piece(place.lane, place.slot);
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
          next == completions.size() || place_of(completions[next]).lane != place.lane;
      prepare(index, place).next = last ? nullptr : &receives_[next];
      if (!last) continue;
      post_receive(lanes_.qp(place.lane), receives_[first]);
      first = next;
    }
  }

  void check(const ibv_wc& completion) {
    const auto [lane, slot] = place_of(completion);
    uint64_t& next = next_[lane];
    const int32_t ahead = announced(completion, lane);
    if (plan_.marks_batches()) {
      if (ahead < 1 || static_cast<uint32_t>(ahead) > plan_.batch) {
        fail_check(lane, next, text("begins a batch that is marked as ", ahead, " messages long"));
      }
      for (int32_t count = 0; count < ahead; ++count, ++next) check_bytes(lane, next, next);
      return;
    }
    if (plan_.reliable && ahead != 0) {
      fail_check(lane, next, text("has the immediate ", ntohl(completion.imm_data)));
    }
    const uint64_t number = next + ahead;
    if (completion.byte_len != plan_.size) {
      fail_check(lane, number, text("has ", completion.byte_len, " bytes, not ", plan_.size));
    }
    check_bytes(lane, number, plan_.family() == Family::kSend ? slot : number);
    next = number + 1;
  }

  /// How far the immediate, which is the low half of a number, is past the next message.
  [[nodiscard]] int32_t announced(const ibv_wc& completion, uint32_t lane) const {
    if (plan_.operation == Operation::kSend) return 0;
    if ((completion.wc_flags & IBV_WC_WITH_IMM) == 0) {
      fail_check(lane, next_[lane], "has no immediate");
    }
    return static_cast<int32_t>(ntohl(completion.imm_data) - static_cast<uint32_t>(next_[lane]));
  }

  void check_bytes(uint32_t lane, uint64_t number, uint64_t slot) {
    pattern_of(plan_, lanes_.layout(), lane, number).check(lanes_.slot(lane, slot), number);
    totals_.checked_bytes += plan_.size;
    ++totals_.messages;
  }

  const Lanes& lanes_;
  const Plan plan_;
  /// The number of each lane's next message.
  std::vector<uint64_t> next_;
  std::array<ibv_wc, kBurst> completions_{};
  std::array<ibv_recv_wr, kBurst> receives_{};
  std::array<ibv_sge, kBurst> pieces_{};
};

}  // namespace

std::unique_ptr<Traffic> make_receiver(const Lanes& lanes) {
  return std::make_unique<Receiver>(lanes);
}

}  // namespace uroce::testpmd
