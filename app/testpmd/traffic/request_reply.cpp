// The target answers each SEND with another, and each reply lets the initiator send its next
// request. All that can wait is done after the post, while the message is on its way.
#include <unordered_map>

#include "app/testpmd/traffic/pattern.h"
#include "app/testpmd/traffic/receive_poster.h"
#include "app/testpmd/traffic/traffic.h"

namespace uroce::testpmd {
namespace {

class RequestReply final : public Traffic {
 public:
  RequestReply(const QpSet& qp_set, Role role)
      : qp_set_(qp_set),
        plan_(qp_set.plan()),
        layout_(layout_of(plan_, role)),
        is_client_(role == Role::kInitiator),
        send_depth_(send_depth(plan_, role)),
        queues_(plan_.qps),
        receives_(qp_set, role, 2 * plan_.depth),
        outgoing_(qp_set.sge(layout_.offset(0, 1))),
        request_{.sg_list = &outgoing_, .num_sge = plan_.size == 0 ? 0 : 1, .opcode = IBV_WR_SEND},
        limit_(plan_.count == 0 || !is_client_ ? UINT64_MAX : plan_.count) {
    for (uint32_t index = 0; index < plan_.qps; ++index)
      index_of_[qp_set.qp(index)->qp_num] = index;
  }

  bool step() override {
    if (is_client_ && started_ == 0) prime();
    const auto completions = poll_completions(qp_set_.send_cq(), completions_);
    for (const ibv_wc& completion : completions) {
      if ((completion.opcode & IBV_WC_RECV) != 0) {
        receive(completion);
      } else {
        complete(completion.wr_id);
      }
    }
    receives_.flush();
    return !completions.empty();
  }

  void stop() override { limit_ = started_; }
  [[nodiscard]] bool finished() const override { return totals_.messages == limit_; }

 private:
  static constexpr uint64_t kSignalEvery = 16;

  /// Counts of one QP's messages. A message that is due waits only for room in the send queue.
  struct Queue {
    uint64_t due = 0;
    uint64_t posted = 0;
    uint64_t completed = 0;
    uint64_t received = 0;
  };

  /// Requests have the even numbers and replies the odd ones.
  static uint64_t message_number(uint64_t round, bool request) {
    return 2 * round + (request ? 0 : 1);
  }

  [[gnu::noinline]] void prime() {
    const uint32_t in_flight = plan_.ping_pong ? 1 : plan_.depth * plan_.qps;
    for (uint32_t count = 0; count < in_flight; ++count) send(count % plan_.qps);
    round_began_ = Clock::now();
  }

  void send(uint32_t qp_index) {
    if (started_ == limit_) return;
    ++started_;
    Queue& queue = queues_[qp_index];
    if (++queue.due - queue.completed <= send_depth_) post(qp_index, queue);
  }

  void complete(uint32_t qp_index) {
    Queue& queue = queues_[qp_index];
    queue.completed += kSignalEvery;
    while (queue.posted < std::min(queue.due, queue.completed + send_depth_)) post(qp_index, queue);
  }

  void post(uint32_t qp_index, Queue& queue) {
    if (plan_.check) fill(qp_index, queue.posted);
    request_.wr_id = qp_index;
    request_.send_flags = flags_ | (++queue.posted % kSignalEvery == 0 ? IBV_SEND_SIGNALED : 0);
    post_send(qp_set_.qp(qp_index), request_);
  }

  void receive(const ibv_wc& completion) {
    const ReceivePoster::Place place = ReceivePoster::place_of(completion);
    const uint32_t qp_index = qp_set_.srq() ? index_of_.at(completion.qp_num) : place.qp_index;
    const uint64_t round = queues_[qp_index].received++;
    if (plan_.check) check(completion, qp_index, message_number(round, !is_client_));
    ++totals_.messages;
    const bool takes_turns = is_client_ && plan_.ping_pong;
    const uint32_t next = qp_index + (takes_turns ? 1 : 0);
    send(next == plan_.qps ? 0 : next);
    // One request at a time is timed, from its post to the post that its reply causes.
    if (takes_turns || (is_client_ && qp_index == 0 && round % plan_.depth == 0)) {
      const Instant began = std::exchange(round_began_, Clock::now());
      totals_.latency.record(takes_turns ? (round_began_ - began) / 2 : round_began_ - began);
    }
    receives_.add(place);
  }

  [[gnu::noinline]] void fill(uint32_t qp_index, uint64_t round) {
    const uint64_t offset = layout_.offset(qp_index, 2ULL * plan_.depth + round % plan_.depth);
    Pattern(plan_.seed, qp_index, message_number(round, is_client_)).fill(qp_set_.slot(offset));
    outgoing_ = qp_set_.sge(offset);
  }

  [[gnu::noinline]] void check(const ibv_wc& completion, uint32_t qp_index, uint64_t number) {
    const auto [owner, slot] = ReceivePoster::place_of(completion);
    check_length(plan_, qp_index, number, completion);
    Pattern(plan_.seed, qp_index, number).check(qp_set_.slot(layout_.offset(owner, slot)), number);
    totals_.checked_bytes += plan_.size;
  }

  const QpSet& qp_set_;
  const Plan plan_;
  const Layout layout_;
  const bool is_client_;
  const uint32_t send_depth_;
  const unsigned flags_ = plan_.inlined() ? IBV_SEND_INLINE : 0;
  std::vector<Queue> queues_;
  std::unordered_map<uint32_t, uint32_t> index_of_;
  ReceivePoster receives_;
  ibv_sge outgoing_;
  ibv_send_wr request_;
  std::array<ibv_wc, ReceivePoster::kBurst> completions_{};
  uint64_t limit_;
  uint64_t started_ = 0;
  Instant round_began_;
};

}  // namespace

std::unique_ptr<Traffic> make_request_reply(const QpSet& qp_set, Role role) {
  return std::make_unique<RequestReply>(qp_set, role);
}

}  // namespace uroce::testpmd
