// One UC or UD sender, and its receiver or the members of its multicast group.
#include <algorithm>

#include "roce/wire/ids.h"
#include "test/sim/flow.h"
#include "test/sim/unreliable_ends.h"

namespace uroce::sim {
namespace {

using test::must;

IpAddress group_address(uint8_t gid, uint8_t group) {
  if (gid == test::kIpv4Gid) return IpAddress::from_v4({239, 1, 2, group});
  return {{0xFF, 0x0E, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 1, 2, group}};
}

class UnreliableFlow final : public Flow {
 public:
  UnreliableFlow(Run& run, FlowKind kind, Node& from, const std::vector<Node*>& to);

  void start(uint32_t requests) override { budget_ = requests; }

  bool turn() override {
    bool busy = sender_->tend();
    busy |= sender_->leave_sqe();
    for (StreamReceiver& receiver : receivers_) {
      receiver.refill();
      busy |= !receiver.deaf && receiver.tend();
    }
    if (!run_.calm && !sender_->drained()) sender_->fidget();
    if (!run_.calm && run_.scenario.mishaps && budget_ > 0 && run_.dice.one_in(20)) strike();
    const auto ready = [this] {
      return !run_.lossless() || std::ranges::all_of(receivers_, &StreamReceiver::ready);
    };
    return sender_->post_some(budget_, ready) || busy;
  }

  [[nodiscard]] bool idle() const override {
    return budget_ == 0 && sender_->drained() && !sender_->has_bad_request();
  }

  void settle() override {
    sender_->settle();
    for (StreamReceiver& receiver : receivers_) {
      require(receiver.deaf || receiver.alive(), receiver.describe(), " has gone to ERR");
      receiver.settle();
    }
  }

  void stop() override {
    sender_->move_to_error();
    for (StreamReceiver& receiver : receivers_) receiver.move_to_error();
  }

  void finish() override {
    sender_->destroy();
    for (StreamReceiver& receiver : receivers_) {
      require(receiver.flushed(), receiver.describe(), ": ERR left receives in the queue");
      if (!receiver.deaf) leave(receiver);
      receiver.destroy();
    }
  }

  [[nodiscard]] std::string describe() const override {
    return text(sender_->describe(), " to ", receivers_.front().describe());
  }

 private:
  void strike();
  void leave(StreamReceiver& receiver) const;

  Run& run_;
  Stream stream_;
  std::deque<StreamReceiver> receivers_;
  std::optional<StreamSender> sender_;
  uint32_t budget_ = 0;
};

UnreliableFlow::UnreliableFlow(Run& run, FlowKind kind, Node& from, const std::vector<Node*>& to)
    : run_(run) {
  const ibv_qp_type type = kind == FlowKind::uc ? IBV_QPT_UC : IBV_QPT_UD;
  const uint8_t gid = run.dice.pick({test::kIpv4Gid, test::kIpv6Gid});
  const auto draw_qp = [&] {
    test::QpConfig config = run.scenario.draw_qp(run.dice, type);
    config.gid = gid;
    return config;
  };
  for (Node* node : to) {
    test::QpConfig config = draw_qp();
    if (type == IBV_QPT_UD && run.dice.one_in(3)) {
      config.srq = node->host.create_srq(config.cap.max_recv_wr, config.cap.max_recv_sge);
    }
    receivers_.emplace_back(run, *node, config, stream_);
  }

  const bool multicast = kind == FlowKind::multicast;
  const StreamReceiver& first = receivers_.front();
  stream_.source = from.host.station.address(gid);
  stream_.destination = multicast ? group_address(gid, static_cast<uint8_t>(++run.last_id))
                                  : first.node.host.station.address(gid);
  stream_.destination_qp = multicast ? value_of(kMulticastQp) : first.number;
  const StreamSender& sender = sender_.emplace(run, from, draw_qp(), stream_, first.node);
  stream_.source_qp = sender.number;

  test::connect(sender.qp, sender.config, {stream_.destination, first.number, first.config.psn});
  const ibv_gid group = test::gid_of(stream_.destination);
  for (const StreamReceiver& receiver : receivers_) {
    test::connect(receiver.qp, receiver.config, {stream_.source, sender.number, sender.config.psn});
    if (multicast) must(uroce_attach_mcast(receiver.qp, &group, 0));
  }
}

void UnreliableFlow::leave(StreamReceiver& receiver) const {
  const ibv_gid group = test::gid_of(stream_.destination);
  if (stream_.destination.is_multicast()) must(uroce_detach_mcast(receiver.qp, &group, 0));
}

void UnreliableFlow::strike() {
  if (run_.dice.one_in(2)) return sender_->post_bad_request();
  if (receivers_.size() == 1) return sender_->revoke_target();
  StreamReceiver& member = receivers_[run_.dice.index(receivers_.size())];
  if (member.deaf) return;
  run_.count("mishap: member left its group");
  leave(member);
  if (run_.dice.one_in(2)) {
    member.destroy();
  } else {
    member.node.drain();
  }
  member.deaf = true;
}

}  // namespace

std::unique_ptr<Flow> unreliable_flow(Run& run, FlowKind kind, Node& from,
                                      const std::vector<Node*>& to) {
  return std::make_unique<UnreliableFlow>(run, kind, from, to);
}

}  // namespace uroce::sim
