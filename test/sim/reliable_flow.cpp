// A connection that carries requests, both ways if it is RC. When it breaks it is flushed, checked
// and set up again, and the traffic goes on.
#include <algorithm>

#include "roce/wire/ids.h"
#include "test/sim/flow.h"
#include "test/sim/reliable_end.h"

namespace uroce::sim {
namespace {

using test::must;

/// How the two ends of a connection recover from loss, in alphabetical order.
using Modes = std::array<std::string_view, 2>;
constexpr Modes kSelective{"selective", "selective"};
constexpr Modes kMixed{"standard", "textbook"};

// A timeout shorter than the round trip is one of the faults, and must stop with the others.
void lengthen_timeout(ibv_qp* qp) {
  test::move_to(qp, IBV_QPS_SQD);
  test::Transition change{
      .attr = {.qp_state = IBV_QPS_SQD, .timeout = kLongTimeout, .retry_cnt = 7},
      .mask = IBV_QP_STATE | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT};
  must(change.apply(qp));
  test::move_to(qp, IBV_QPS_RTS);
}

class ReliableFlow final : public Flow {
 public:
  ReliableFlow(Run& run, FlowKind kind, Node& a, Node& b)
      : run_(run),
        xrc_(kind == FlowKind::xrc),
        two_way_(!xrc_ && !run.dice.one_in(3)),
        nodes_{&a, &b} {
    create();
  }

  void start(uint32_t requests) override { budgets_ = {requests, two_way_ ? requests : 0}; }

  bool turn() override {
    bool busy = false;
    for (const auto& end : ends_) busy |= !stopped_ && end->tend();
    if (broken()) return recover() || busy;
    if (!run_.calm && busy_sending()) meddle();
    for (size_t side = 0; side < 2 && !broken(); ++side) {
      busy |= ends_[side]->post_some(budgets_[side]);
    }
    return busy || broken();
  }

  [[nodiscard]] bool idle() const override {
    return !broken() && budgets_ == std::array<uint32_t, 2>{} && both(&ReliableEnd::drained);
  }

  void settle() override {
    require(both(&ReliableEnd::delivered), describe(), ": a SEND succeeded and never arrived");
    require(both(&ReliableEnd::alive), describe(), ": a QP went to ERR and showed no sign of it");
    for (const auto& end : ends_) {
      end->may_die = false;
      if (run_.harsh() && end->config.type != IBV_QPT_XRC_RECV) lengthen_timeout(end->qp);
    }
    if (run_.calm) count_modes();
  }

  void on_pause(const Node& node) override {
    const bool is_an_end = &node == nodes_[0] || &node == nodes_[1];
    if (is_an_end && !broken() && busy_sending() && modes() == kSelective) {
      run_.count("host paused with a selective QP at work");
    }
  }

  void stop() override {
    for (const auto& end : ends_) end->move_to_error();
    stopped_ = true;
  }

  void finish() override {
    require(both(&ReliableEnd::flushed), describe(), ": ERR left work in a queue");
    for (const auto& end : ends_) end->destroy();
  }

  [[nodiscard]] std::string describe() const override {
    return text(ends_[0]->describe(), " to ", ends_[1]->describe());
  }

 private:
  [[nodiscard]] bool both(auto holds) const { return std::ranges::all_of(ends_, holds); }
  [[nodiscard]] bool broken() const { return std::ranges::any_of(ends_, &ReliableEnd::failed); }
  [[nodiscard]] bool busy_sending() const { return !both(&ReliableEnd::drained); }

  [[nodiscard]] Modes modes() const;
  void count_modes();
  void create();
  void connect(bool with_alternate_path);
  void meddle();
  bool strike();
  void migrate();
  bool recover();
  void reuse();

  Run& run_;
  bool xrc_;
  bool two_way_;
  std::array<Node*, 2> nodes_;
  std::array<std::unique_ptr<ReliableEnd>, 2> ends_;
  std::array<uint32_t, 2> budgets_{};
  /// One mishap in a connection's life, so that each error has one explanation.
  bool struck_ = false;
  bool stopped_ = false;
};

Modes ReliableFlow::modes() const {
  Modes modes{test::status_of(ends_[0]->qp).recovery, test::status_of(ends_[1]->qp).recovery};
  std::ranges::sort(modes);
  return modes;
}

void ReliableFlow::count_modes() {
  const bool has_resent = std::ranges::any_of(
      ends_, [](const auto& end) { return test::counter(end->qp, "retransmitted_packets") != 0; });
  if (modes() == kSelective) {
    run_.count(xrc_ ? "pair: selective XRC" : "pair: selective RC");
    if (has_resent) run_.count("pair: selective, with resends");
  } else if (modes() == kMixed) {
    run_.count("pair: textbook and standard");
    if (has_resent) run_.count("pair: textbook and standard, with resends");
  }
}

void ReliableFlow::create() {
  Dice& dice = run_.dice;
  std::array configs{run_.scenario.draw_qp(dice, xrc_ ? IBV_QPT_XRC_SEND : IBV_QPT_RC),
                     run_.scenario.draw_qp(dice, xrc_ ? IBV_QPT_XRC_RECV : IBV_QPT_RC)};
  const uint8_t gid = dice.pick({test::kIpv4Gid, test::kIpv6Gid, test::kLinkLocalGid});
  ends_ = {};
  for (size_t side = 0; side < 2; ++side) {
    test::QpConfig& config = configs[side];
    config.gid = gid;
    config.max_rd_atomic = configs[1 - side].max_dest_rd_atomic;
    if (!xrc_ && dice.one_in(3)) config.srq = nodes_[side]->shared_inbox().srq();
    ends_[side] = std::make_unique<ReliableEnd>(run_, *nodes_[side], config);
  }
  connect(two_way_ && dice.one_in(5));
}

void ReliableFlow::connect(bool with_alternate_path) {
  struck_ = stopped_ = false;
  for (size_t side = 0; side < 2; ++side) {
    ReliableEnd& end = *ends_[side];
    end.peer = ends_[1 - side].get();
    const test::Station& theirs = end.peer->node.host.station;
    must(test::to_init(end.config).apply(end.qp));
    test::Transition rtr = test::to_rtr(
        end.config, {theirs.address(end.config.gid), end.peer->number, end.peer->config.psn});
    if (run_.dice.one_in(10)) rtr.attr.ah_attr.static_rate = IBV_RATE_2_5_GBPS;
    must(rtr.apply(end.qp));

    test::Transition rts = test::to_rts(end.config);
    end.has_alternate_path = with_alternate_path;
    if (with_alternate_path) {
      const uint8_t gid = end.config.gid == test::kIpv4Gid ? test::kIpv6Gid : test::kIpv4Gid;
      rts.attr.alt_ah_attr = test::path_to(theirs.address(gid), gid);
      rts.attr.alt_port_num = 1;
      rts.attr.alt_timeout = std::max(end.config.timeout, kLongTimeout);
      rts.attr.path_mig_state = IBV_MIG_REARM;
      rts.mask |= IBV_QP_ALT_PATH | IBV_QP_PATH_MIG_STATE;
    }
    must(rts.apply(end.qp));
  }
}

void ReliableFlow::meddle() {
  for (const auto& end : ends_) end->fidget();
  if (ends_[0]->has_alternate_path && run_.dice.one_in(10)) migrate();
  if (run_.scenario.mishaps && !struck_ && run_.dice.one_in(30)) struck_ = strike();
}

void ReliableFlow::migrate() {
  const auto armed = [](const auto& end) {
    const ibv_qp_attr attr = test::attributes_of(end->qp);
    return attr.qp_state == IBV_QPS_RTS && attr.path_mig_state == IBV_MIG_ARMED;
  };
  if (!both(armed)) return;
  run_.count("path migration");
  test::Transition move{.attr = {.qp_state = IBV_QPS_RTS, .path_mig_state = IBV_MIG_MIGRATED},
                        .mask = IBV_QP_STATE | IBV_QP_PATH_MIG_STATE};
  must(move.apply(ends_[run_.dice.below(2)]->qp));
}

bool ReliableFlow::strike() {
  ReliableEnd& sender = *ends_[two_way_ ? run_.dice.below(2) : 0];
  ReliableEnd& either = *ends_[run_.dice.below(2)];
  const uint32_t roll = run_.dice.below(12);
  if (roll < 3) return sender.post_bad_access();
  if (roll < 6) return sender.revoke_target();
  if (roll == 6) return sender.revoke_local();
  if (roll == 7) return sender.peer->revoke_receive();
  if (roll == 8) return sender.post_oversized_send();
  if (roll == 9) {
    run_.count("mishap: QP moved to ERR");
    either.move_to_error();
  } else if (roll == 10) {
    run_.count("mishap: QP reset");
    either.reset();
  } else {
    run_.count("mishap: QP destroyed");
    either.destroy();
  }
  return true;
}

// The end that is still alive must find out by itself, so nothing is stopped until both send
// queues are empty.
bool ReliableFlow::recover() {
  for (const auto& end : ends_) end->signal_the_end();
  if (busy_sending()) return false;
  if (!stopped_) {
    stop();
    return true;
  }
  if (!both(&ReliableEnd::flushed)) return false;
  require(both(&ReliableEnd::delivered), describe(), ": a SEND succeeded and never arrived");
  if (ends_[0]->qp != nullptr && ends_[1]->qp != nullptr && run_.dice.one_in(2)) {
    reuse();
  } else {
    finish();
    create();
  }
  return true;
}

void ReliableFlow::reuse() {
  run_.count("QPs reused");
  for (const auto& end : ends_) end->reset();
  for (size_t side = 0; side < 2; ++side) {
    test::QpConfig config = ends_[side]->config;
    ibv_qp* qp = ends_[side]->qp;
    // Frames of the last life may still be on their way, and must pass for duplicates.
    config.psn = (config.psn + (1U << 20)) & kMask24;
    ends_[side].reset();
    ends_[side] = std::make_unique<ReliableEnd>(run_, *nodes_[side], config, qp);
  }
  connect(false);
}

}  // namespace

std::unique_ptr<Flow> reliable_flow(Run& run, FlowKind kind, Node& a, Node& b) {
  return std::make_unique<ReliableFlow>(run, kind, a, b);
}

}  // namespace uroce::sim
