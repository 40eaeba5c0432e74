// Posts a batch as one list, and another on the same QP when it completes. Unchecked, the list is
// the same every time, so a message costs nothing here.
#include <arpa/inet.h>

#include <algorithm>
#include <deque>

#include "app/testpmd/traffic/pattern.h"
#include "app/testpmd/traffic/traffic.h"

namespace uroce::testpmd {
namespace {

class Sender final : public Traffic {
 public:
  explicit Sender(const QpSet& qp_set)
      : qp_set_(qp_set),
        plan_(qp_set.plan()),
        layout_(layout_of(plan_, Role::kInitiator)),
        remote_layout_(layout_of(plan_, Role::kTarget)),
        progress_(plan_.qps),
        sges_(plan_.batch, qp_set.sge(layout_.start)),
        requests_(plan_.batch + (plan_.marks_batches() ? 1 : 0)),
        unstarted_(plan_.count == 0 ? UINT64_MAX : plan_.count) {}

  bool step() override {
    if (!primed_) prime();
    const auto completions = poll_completions(qp_set_.send_cq(), completions_);
    for (const ibv_wc& completion : completions) {
      const auto batch = std::bit_cast<Batch>(completion.wr_id);
      complete(batch);
      refill(batch.qp_index);
    }
    if (!paced_.empty()) post_due();
    return !completions.empty();
  }

  void stop() override { unstarted_ = 0; }
  [[nodiscard]] bool finished() const override { return unstarted_ == 0 && in_flight_ == 0; }

 private:
  /// The id of a signalled request.
  struct Batch {
    uint32_t qp_index;
    uint16_t messages;
    uint16_t timed;
  };

  struct Progress {
    uint64_t posted = 0;
    uint64_t completed = 0;
  };

  void prime() {
    primed_ = true;
    build_list();
    for (uint32_t posted = 0; posted < plan_.depth; posted += plan_.batch) {
      for (uint32_t qp_index = 0; qp_index < plan_.qps; ++qp_index) refill(qp_index);
    }
    // A counted run then lasts count / rate, and a timed one rounds to the nearest batch.
    due_ = seconds_per_batch() / (plan_.count == 0 ? 2 : 1);
    began_ = Clock::now();
  }

  [[nodiscard]] double seconds_per_batch() const {
    return plan_.batch / plan_.messages_per_second();
  }

  void refill(uint32_t qp_index) {
    if (plan_.rate.per_second == 0) return post(qp_index);
    paced_.push_back(qp_index);
  }

  /// A sender that has fallen behind catches up, but by no more than a second's traffic.
  void post_due() {
    const double now = seconds(Clock::now() - began_);
    for (due_ = std::max(due_, now - 1); due_ <= now && !paced_.empty(); paced_.pop_front()) {
      post(paced_.front());
      due_ += seconds_per_batch();
    }
  }

  void build_list() {
    for (uint32_t index = 0; index < plan_.batch; ++index) {
      ibv_send_wr& request = requests_[index];
      request.sg_list = &sges_[index];
      request.num_sge = plan_.size == 0 ? 0 : 1;
      request.opcode = plan_.info().opcode;
      request.send_flags = plan_.inlined() ? IBV_SEND_INLINE : 0;
      set_remote_address(request, 0, 0);
      if (plan_.operation == Operation::kFetchAdd) request.wr.atomic.compare_add = 1;
    }
    if (plan_.marks_batches()) {
      requests_.back().opcode = IBV_WR_RDMA_WRITE_WITH_IMM;
      set_remote_address(requests_.back(), 0, 0);
    }
    for (size_t index = 1; index < requests_.size(); ++index) {
      requests_[index - 1].next = &requests_[index];
    }
    requests_.back().send_flags |= IBV_SEND_SIGNALED;
  }

  void set_remote_address(ibv_send_wr& request, uint32_t qp_index, uint64_t offset) const {
    const QpSetIds& remote = qp_set_.remote();
    if (plan_.transport == IBV_QPT_UD) {
      request.wr.ud = {qp_set_.address_handle(), remote.qps[qp_index], kDefaultQkey};
    } else if (plan_.family() == Family::kAtomic) {
      request.wr.atomic.remote_addr = remote.address + offset;
      request.wr.atomic.rkey = remote.rkey;
    } else {
      request.wr.rdma = {remote.address + offset, remote.rkey};
    }
  }

  void post(uint32_t qp_index) {
    const auto messages = static_cast<uint16_t>(std::min<uint64_t>(plan_.batch, unstarted_));
    if (messages == 0) return;
    // A short batch is the tail of the list, which keeps its signalled end.
    const uint32_t first = plan_.batch - messages;
    if (plan_.check) {
      uint64_t& posted = progress_[qp_index].posted;
      for (uint32_t index = first; index < plan_.batch; ++index) prepare(index, qp_index, posted++);
      if (plan_.marks_batches()) requests_.back().imm_data = htonl(static_cast<uint32_t>(posted));
    } else if (plan_.region != 0 || plan_.transport == IBV_QPT_UD) {
      for (uint32_t index = first; index < plan_.batch; ++index) {
        set_remote_address(requests_[index], qp_index, remote_layout_.offset(0, swept_++));
      }
    }
    // One batch at a time is timed, which is two clock reads for each round of the queues.
    const bool timed = !timing_since_;
    if (timed) timing_since_ = Clock::now();
    requests_.back().wr_id = std::bit_cast<uint64_t>(Batch{qp_index, messages, uint16_t{timed}});
    post_send(qp_set_.qp(qp_index), requests_[first]);
    unstarted_ -= messages;
    in_flight_ += messages;
  }

  void prepare(uint32_t index, uint32_t qp_index, uint64_t number) {
    ibv_send_wr& request = requests_[index];
    const uint64_t offset = layout_.offset(qp_index, number);
    sges_[index] = qp_set_.sge(offset);
    set_remote_address(request, qp_index, remote_layout_.offset(qp_index, number));
    if (plan_.info().immediate) request.imm_data = htonl(static_cast<uint32_t>(number));
    if (plan_.operation == Operation::kCompareSwap) {
      request.wr.atomic.compare_add = number;
      request.wr.atomic.swap = number + 1;
    }
    if (plan_.pushes()) {
      pattern_of(plan_, remote_layout_, qp_index, number).fill(qp_set_.slot(offset));
    } else if (plan_.family() == Family::kAtomic) {
      store(qp_set_.slot(offset).data(), ~number);
    }
  }

  void complete(Batch batch) {
    if (batch.timed != 0) {
      totals_.latency.record(Clock::now() - *timing_since_);
      timing_since_.reset();
    }
    in_flight_ -= batch.messages;
    if (plan_.check && !plan_.pushes()) {
      uint64_t& completed = progress_[batch.qp_index].completed;
      for (uint32_t count = 0; count < batch.messages; ++count) check(batch.qp_index, completed++);
    }
    totals_.messages += batch.messages;
  }

  void check(uint32_t qp_index, uint64_t number) {
    const Bytes result = qp_set_.slot(layout_.offset(qp_index, number));
    if (plan_.family() == Family::kRead) {
      pattern_of(plan_, remote_layout_, qp_index, number).check(result, number);
    } else if (const auto value = load<uint64_t>(result.data()); value != number) {
      fail_check(qp_index, number, text("returned ", value, ", not ", number));
    }
    totals_.checked_bytes += result.size();
  }

  const QpSet& qp_set_;
  const Plan plan_;
  const Layout layout_;
  const Layout remote_layout_;
  std::vector<Progress> progress_;
  std::vector<ibv_sge> sges_;
  std::vector<ibv_send_wr> requests_;
  std::array<ibv_wc, 16> completions_{};
  uint64_t unstarted_;
  uint64_t in_flight_ = 0;
  uint64_t swept_ = 0;
  std::optional<Instant> timing_since_;
  bool primed_ = false;
  /// Under a rate limit: a QP for each batch that there is room for, and when the next is due.
  std::deque<uint32_t> paced_;
  Instant began_;
  double due_ = 0;
};

}  // namespace

std::unique_ptr<Traffic> make_sender(const QpSet& qp_set) {
  return std::make_unique<Sender>(qp_set);
}

}  // namespace uroce::testpmd
