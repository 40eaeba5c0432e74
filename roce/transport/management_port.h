// QP1: carries the connection manager's datagrams.
#pragma once

#include <list>
#include <vector>

#include "roce/base/spin_lock.h"
#include "roce/transport/management.h"
#include "roce/wire/link.h"
#include "roce/wire/packet.h"

namespace uroce::roce {

class Context;

class ManagementPort final : public ManagementSender {
 public:
  explicit ManagementPort(Context& context);

  void set_agent(ManagementAgent* agent) { agent_ = agent; }

  void send(const ManagementDatagram& datagram) override;

  /// Whether datagrams wait for the link.
  [[nodiscard]] bool has_queued() const { return !ready_.empty(); }

  // The engine calls these.
  void receive(const wire::Packet& packet);
  [[nodiscard]] bool has_work() const { return has_queued() && resume_at_ == kNever; }
  /// Any engine may call this one.
  void note_established(QpNumber qp);
  [[nodiscard]] Time deadline() const {
    if (agent_ == nullptr) return kNever;
    if (has_established_.load(std::memory_order_relaxed)) return {};
    return std::min(agent_->deadline(), resume_at_);
  }
  [[nodiscard]] bool is_due(Time now) const {
    return agent_ != nullptr && (seldom(agent_->deadline() <= now) || seldom(resume_at_ <= now) ||
                                 seldom(has_established_.load(std::memory_order_relaxed)));
  }
  void run_agent();
  /// Leaves `spare` frames of the burst to others.
  void transmit(wire::Link& link, uint32_t spare);
  void forget_queued() {
    ready_.clear();
    parked_.clear();
  }
  void network_changed() { ready_.splice(ready_.begin(), parked_); }

 private:
  static constexpr size_t kMaxQueued = 4096;

  /// Each list has this limit, so that datagrams to a silent host cannot crowd out the others.
  [[nodiscard]] size_t queue_limit() const {
    return kMaxQueued + (agent_ != nullptr ? agent_->largest_burst() : 0);
  }

  /// False if its neighbour is still being looked for.
  bool try_send(const ManagementDatagram& datagram);

  Context& context_;
  ManagementAgent* agent_ = nullptr;
  std::list<ManagementDatagram> ready_;
  std::list<ManagementDatagram> parked_;
  Psn next_psn_;
  /// While the link has no room for the next datagram: when to look again.
  Time resume_at_ = kNever;

  SpinLock lock_{true};
  std::atomic<bool> has_established_ = false;
  std::vector<QpNumber> established_;
};

}  // namespace uroce::roce
