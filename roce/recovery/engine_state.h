// What recovery keeps for each engine.
#pragma once

#include <boost/intrusive/parent_from_member.hpp>
#include <map>

#include "roce/recovery/delay_window.h"
#include "roce/transport/qp.h"

namespace uroce::roce::recovery {

struct WindowHook {
  using value_type = Qp;
  using hook_type = ListHook;
  using pointer = Qp*;
  using const_pointer = const Qp*;
  using hook_ptr = ListHook*;
  using const_hook_ptr = const ListHook*;

  static hook_ptr to_hook_ptr(Qp& qp) { return &qp.recovery.window_hook; }
  static const_hook_ptr to_hook_ptr(const Qp& qp) { return &qp.recovery.window_hook; }
  static pointer to_value_ptr(const_hook_ptr hook) {
    using boost::intrusive::get_parent_from_member;
    return get_parent_from_member(
        get_parent_from_member(const_cast<hook_ptr>(hook), &QpState::window_hook), &Qp::recovery);
  }
};

/// What the reliable QPs of one engine to one address share.
struct Peer {
  IpAddress address;
  uint32_t qps = 0;
  uint32_t in_flight = 0;
  DelayWindow window;
  /// A window of less than one packet allows the next at this time.
  Time resume_at{};
  /// The QPs that found the window full, in the order in which they get its room.
  boost::intrusive::list<Qp, boost::intrusive::function_hook<WindowHook>,
                         boost::intrusive::constant_time_size<false>>
      waiting;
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

struct EngineState {
  Peers peers;
  HoldPool hold_pool;
};

}  // namespace uroce::roce::recovery
