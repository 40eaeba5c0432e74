// One SEND at a time, answered by another, on each QP in turn. All that can wait is done after
// the post, while the message is on its way.
#include "app/testpmd/traffic/pattern.h"
#include "app/testpmd/traffic/traffic.h"
#include "roce/base/error.h"

namespace uroce::testpmd {
namespace {

class PingPong final : public Traffic {
 public:
  PingPong(const QpSet& qp_set, Role role)
      : qp_set_(qp_set),
        plan_(qp_set.plan()),
        serves_(role == Role::kInitiator),
        send_depth_(send_depth(plan_, role)),
        queues_(plan_.qps),
        outgoing_(qp_set.sge(0, kOutgoingSlot)),
        incoming_(qp_set.sge(0, kIncomingSlot)),
        last_round_(plan_.count == 0 || !serves_ ? UINT64_MAX : plan_.count),
        our_turn_(serves_) {
    const int sges = plan_.size == 0 ? 0 : 1;
    request_ = {.sg_list = &outgoing_, .num_sge = sges, .opcode = IBV_WR_SEND};
    receive_ = {.sg_list = &incoming_, .num_sge = sges};
    for (uint32_t qp_index = 0; qp_index < plan_.qps; ++qp_index) {
      for (uint32_t count = receive_depth(plan_, role); count > 0; --count) repost(qp_index);
    }
  }

  bool step() override {
    if (our_turn_) send();
    const auto completions = poll_completions(qp_set_.cq(), completions_);
    for (const ibv_wc& completion : completions) {
      const auto qp_index = static_cast<uint32_t>(completion.wr_id);
      if ((completion.opcode & IBV_WC_RECV) == 0) {
        queues_[qp_index].completed += kSignalEvery;
        continue;
      }
      receive(qp_index, completion.byte_len);
      send();
      repost(qp_index);
    }
    return !completions.empty();
  }

  void stop() override {
    if (serves_) last_round_ = sent_;
  }

  [[nodiscard]] bool finished() const override { return totals_.messages == last_round_; }

 private:
  static constexpr uint32_t kOutgoingSlot = 0;
  static constexpr uint32_t kIncomingSlot = 1;
  static constexpr uint64_t kSignalEvery = 16;

  struct SendQueue {
    uint64_t posted = 0;
    uint64_t completed = 0;
  };

  /// Pings have the even numbers and pongs the odd ones.
  static uint64_t message_number(uint64_t round, bool ping) { return 2 * round + (ping ? 0 : 1); }

  void send() {
    if (finished()) {
      time_round();
      our_turn_ = false;
      return;
    }
    SendQueue& queue = queues_[qp_index_];
    if (queue.posted - queue.completed == send_depth_) return;
    if (plan_.check) {
      Pattern(plan_.seed, qp_index_, message_number(sent_, serves_))
          .fill(qp_set_.slot(0, kOutgoingSlot));
    }
    request_.wr_id = qp_index_;
    request_.send_flags = (plan_.inlined() ? IBV_SEND_INLINE : 0) |
                          (++queue.posted % kSignalEvery == 0 ? IBV_SEND_SIGNALED : 0);
    post_send(qp_set_.qp(qp_index_), request_);
    our_turn_ = false;
    ++sent_;
    if (++qp_index_ == plan_.qps) qp_index_ = 0;
    if (serves_) time_round();
  }

  void receive(uint32_t qp_index, uint32_t length) {
    if (plan_.check) {
      const uint64_t number = message_number(totals_.messages, !serves_);
      if (length != plan_.size) {
        fail_check(qp_index, number, text("has ", length, " bytes, not ", plan_.size));
      }
      Pattern(plan_.seed, qp_index, number).check(qp_set_.slot(0, kIncomingSlot), number);
      totals_.checked_bytes += length;
    }
    ++totals_.messages;
    our_turn_ = true;
  }

  void repost(uint32_t qp_index) {
    receive_.wr_id = qp_index;
    post_receive(qp_set_.qp(qp_index), receive_);
  }

  /// From one post to the next is a whole round trip.
  void time_round() {
    const Instant now = Clock::now();
    if (totals_.messages > 0) totals_.latency.record((now - round_began_) / 2);
    round_began_ = now;
  }

  const QpSet& qp_set_;
  const Plan plan_;
  const bool serves_;
  const uint32_t send_depth_;
  std::vector<SendQueue> queues_;
  ibv_sge outgoing_;
  ibv_sge incoming_;
  ibv_send_wr request_{};
  ibv_recv_wr receive_{};
  std::array<ibv_wc, 4> completions_{};
  uint64_t last_round_;
  uint64_t sent_ = 0;
  uint32_t qp_index_ = 0;
  bool our_turn_;
  Instant round_began_;
};

}  // namespace

std::unique_ptr<Traffic> make_ping_pong(const QpSet& qp_set, Role role) {
  return std::make_unique<PingPong>(qp_set, role);
}

}  // namespace uroce::testpmd
