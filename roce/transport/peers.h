// What the reliable QPs of one engine to one address share.
#pragma once

#include <map>

#include "roce/transport/delay_window.h"
#include "roce/transport/scheduler.h"

namespace uroce::roce {

struct Peer {
  IpAddress address;
  uint32_t qps = 0;
  uint32_t in_flight = 0;
  DelayWindow window;
  /// A window of less than one packet allows the next at this time.
  Time resume_at{};
  /// The QPs that found the window full, in the order in which they get its room.
  QpList<&Qp::window_hook> waiting;
};

class Peers {
 public:
  /// Null if there is no memory, and the QP must do without.
  Peer* join(const IpAddress& address, bool through_nic) try {
    Peer& peer = peers_[address];
    if (peer.qps++ == 0) {
      peer.address = address;
      peer.window = DelayWindow(through_nic);
    }
    return &peer;
  } catch (const std::bad_alloc&) {
    return nullptr;
  }
  void leave(Peer& peer) {
    if (--peer.qps == 0) peers_.erase(IpAddress(peer.address));
  }

 private:
  std::map<IpAddress, Peer> peers_;
};

}  // namespace uroce::roce
