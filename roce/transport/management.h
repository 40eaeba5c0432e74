// QP1, as the connection manager sees it.
#pragma once

#include <algorithm>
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
  /// How many datagrams the agent may send at once for the program, such as a DREQ for every
  /// connection. The port queues that many on top of its fixed limit.
  [[nodiscard]] size_t largest_burst() const { return largest_burst_; }

 protected:
  void set_deadline(Time deadline) { deadline_ = deadline; }
  void allow_burst(size_t datagrams) { largest_burst_ = std::max(largest_burst_, datagrams); }

 private:
  Time deadline_ = kNever;
  size_t largest_burst_ = 0;
};

}  // namespace uroce::roce
