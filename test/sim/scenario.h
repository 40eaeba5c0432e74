// What a seed decides before any traffic flows.
#pragma once

#include <string>
#include <vector>

#include "test/sim/dice.h"
#include "test/support/queue_pair.h"
#include "test/support/world.h"

namespace uroce::sim {

enum class Weather : uint8_t {
  /// Nothing is lost, so even UC and UD must deliver everything.
  clear,
  /// Faults that seven retries ride out.
  rough,
  /// Faults that may use up the retries.
  harsh,
};

enum class FlowKind : uint8_t { rc, xrc, uc, ud, multicast };

struct Scenario {
  explicit Scenario(Dice& dice);

  [[nodiscard]] uint32_t mtu_bytes() const { return 128U << mtu; }
  /// Whether a frame may arrive twice, or after one that was sent later.
  [[nodiscard]] bool disorderly() const { return faults.duplication > 0 || faults.reordering > 0; }
  [[nodiscard]] std::string describe() const;

  /// These favour the edges: none, a few bytes, whole packets, and PSNs about to wrap.
  uint32_t draw_length(Dice& dice, uint32_t longest) const;
  test::QpConfig draw_qp(Dice& dice, ibv_qp_type type) const;

  Weather weather;
  test::Faults faults;
  ibv_mtu mtu;
  uint32_t longest_message;
  std::vector<test::HostConfig> hosts;
  std::vector<FlowKind> flows;
  /// How many requests each sender posts while the faults last.
  uint32_t requests;
  /// Whether keys are revoked, QPs are killed and bad requests are posted.
  bool mishaps;
  bool late_receives;
  Duration poll_interval;
  /// Between the application's turns, while it is busy.
  Duration think_time;
};

inline constexpr uint32_t kMaxSges = 4;
/// The shortest ACK timeout, 2 ms, that is longer than any round trip on a busy network.
inline constexpr uint8_t kLongTimeout = 9;

}  // namespace uroce::sim
