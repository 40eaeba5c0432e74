// QP1, as the connection manager sees it.
#pragma once

#include <array>

#include "roce/base/time.h"
#include "roce/wire/address.h"
#include "roce/wire/ids.h"

namespace uroce::roce {

struct ManagementDatagram {
  static constexpr size_t kSize = 256;

  IpAddress local;
  IpAddress remote;
  uint8_t traffic_class = 0;
  std::array<uint8_t, kSize> mad{};
};

class ManagementSender {
 public:
  virtual ~ManagementSender() = default;

  /// Queues the datagram for the next poll step. Like any datagram it may be lost, but it does
  /// wait for its neighbour to be resolved, and holds up no other while it waits.
  virtual void send(const ManagementDatagram& datagram) = 0;
};

/// An engine calls its agent from the poll step. None of these may throw.
class ManagementAgent {
 public:
  virtual ~ManagementAgent() = default;

  /// A datagram to one of our addresses, with a good ICRC, Q_Key, P_Key and size.
  virtual void receive(const ManagementDatagram& datagram, Time now) = 0;

  /// A datagram was dropped because `remote` has no route or does not answer ARP or ND.
  virtual void unreachable(const ManagementDatagram& datagram, Time now) = 0;

  /// A connected QP has seen its first request, which may have overtaken a lost RTU.
  virtual void communication_established(QpNumber qp, Time now) = 0;

  /// Called once `now` has reached deadline().
  virtual void run_timers(Time now) = 0;

  [[nodiscard]] Time deadline() const { return deadline_; }

 protected:
  void set_deadline(Time deadline) { deadline_ = deadline; }

 private:
  Time deadline_ = kNever;
};

}  // namespace uroce::roce
