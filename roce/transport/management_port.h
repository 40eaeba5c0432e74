// QP1: carries the connection manager's datagrams.
#pragma once

#include <list>

#include "roce/transport/management.h"
#include "roce/wire/packet.h"

namespace uroce::roce {

class Engine;

class ManagementPort final : public ManagementSender {
 public:
  explicit ManagementPort(Engine& engine) : engine_(engine) {}

  void set_agent(ManagementAgent* agent) { agent_ = agent; }
  [[nodiscard]] ManagementAgent* agent() const { return agent_; }

  void send(const ManagementDatagram& datagram) override;

  // For the engine.
  void receive(const wire::Packet& packet);
  [[nodiscard]] bool has_work() const { return !ready_.empty(); }
  [[nodiscard]] Time deadline() const { return agent_ == nullptr ? kNever : agent_->deadline(); }
  /// Leaves `spare` frames of the burst to others.
  void transmit(uint32_t spare);
  void network_changed() { ready_.splice(ready_.begin(), parked_); }

 private:
  /// Of each list, so that datagrams to a silent host cannot crowd out the others.
  static constexpr size_t kMaxQueued = 4096;

  /// False if its neighbour is still being looked for.
  bool try_send(const ManagementDatagram& datagram);

  Engine& engine_;
  ManagementAgent* agent_ = nullptr;
  std::list<ManagementDatagram> ready_;
  std::list<ManagementDatagram> parked_;
  Psn next_psn_;
};

}  // namespace uroce::roce
