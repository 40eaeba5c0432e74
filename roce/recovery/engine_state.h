// What recovery keeps for each engine.
#pragma once

#include <boost/intrusive/parent_from_member.hpp>
#include <map>

#include "roce/recovery/controller.h"
#include "roce/recovery/fair_share.h"
#include "roce/recovery/round_trip.h"
#include "roce/transport/qp.h"
#include "roce/wire/link.h"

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
  uint32_t in_flight = 0;
  /// The device's options may turn these two off.
  bool repairs = false;
  bool is_controlled = false;
  /// A QP has probed, and no QP has had an answer since.
  bool is_unresponsive = false;
  /// When the pacing allows the next packet.
  Time next_send{};
  /// How far `next_send` may lag behind the time.
  Duration catch_up{};
  /// The QPs that found the window full, in the order in which they get its room.
  boost::intrusive::list<Qp, boost::intrusive::function_hook<WindowHook>,
                         boost::intrusive::constant_time_size<false>>
      waiting;
  RoundTripEstimator rtt;
  Controller controller;
  ResponsePacer response_pacer;

  /// What the device's engines together receive from the address.
  FairShare::Host* arrivals = nullptr;
  /// For the next share that is sent to the peer.
  Duration request_spacing{};
  /// The timestamp of the last share from the peer.
  Time share_sent_at{};

  Time went_back_at{};
  IpAddress address;
  uint32_t qps = 0;
  uint8_t unanswered_offers = 0;
  Time offered_at{};
};

struct EngineState {
  /// Each pool is far larger than any window needs. Its limit only bounds what a peer can cause.
  static constexpr size_t kMostNodes = 1 << 20;

  void on_poll(Time now) {
    const Duration gap = now - std::exchange(polled_at, now);
    // What has piled up during a pause takes several full bursts to drain.
    poll_gap = frames_moved >= wire::kBurstSize ? std::max(gap, poll_gap - gap) : gap;
    busy_gap = is_at_work() ? poll_gap : Duration{};
  }
  /// The engine then asks for the next poll step at once, so the time until that step is no sleep.
  [[nodiscard]] bool is_at_work() const { return frames_moved >= wire::kBurstSize / 4; }

  /// How long a frame of this step has waited if it came alone. A sleep that it ended is no wait.
  [[nodiscard]] Duration wait_of_lone_frame() const {
    return polled_at - poll_gap <= sleep_began_at ? busy_gap : poll_gap;
  }

  Time polled_at{};
  /// When the engine last began a sleep that any frame would end.
  Time sleep_began_at{};
  /// The latest call of on_progress(): when, and for which QP.
  std::pair<Time, QpNumber> latest_progress;
  /// By the last poll step.
  size_t frames_moved = 0;
  /// The longest that the frames of this step can have waited for it.
  Duration poll_gap{};
  /// The same if the engine was at work meanwhile. Otherwise it may have slept until they came.
  Duration busy_gap{};
  /// Until then the engine expects more parts of READs, and asks to be polled without a rest.
  Time busy_until{};

  TransmissionPool transmissions{kMostNodes};
  Pool<Psn> part_ends{kMostNodes};
  Pool<QueuedResponse> responses{kMostNodes / 16};
  HoldPool hold_pool;
  std::map<IpAddress, Peer> peers;
};

}  // namespace uroce::roce::recovery
