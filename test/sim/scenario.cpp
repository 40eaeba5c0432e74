#include "test/sim/scenario.h"

#include <algorithm>

#include "roce/wire/ids.h"

namespace uroce::sim {
namespace {

using namespace std::chrono_literals;

test::Faults draw_faults(Dice& dice, Weather weather) {
  test::Faults faults;
  faults.back_pressure = dice.pick({0.0, 0.0, 0.3, 0.9});
  if (weather == Weather::clear) return faults;
  const double scale = weather == Weather::harsh ? 10 : 1;
  faults.loss = scale * dice.pick({0.0, 0.002, 0.01, 0.03});
  faults.duplication = scale * dice.pick({0.0, 0.0, 0.01, 0.05});
  faults.reordering = scale * dice.pick({0.0, 0.0, 0.01, 0.03});
  faults.corruption = scale * dice.pick({0.0, 0.0, 0.01});
  faults.lateness = dice.pick({2us, 20us, 200us});
  return faults;
}

std::vector<test::HostConfig> draw_hosts(Dice& dice, uint32_t mtu_bytes) {
  const bool tagged = dice.one_in(5);
  std::vector<test::HostConfig> hosts(dice.pick({1, 2, 2, 2, 2, 3, 3, 4}));
  for (test::HostConfig& host : hosts) {
    host.station.mtu = mtu_bytes + 96;
    host.station.megabits_per_second = dice.pick({10'000, 25'000, 100'000});
    host.station.latency = dice.pick<Duration>({100ns, 1us, 20us});
    host.station.tx_ring = dice.pick({4, 64, 256});
    if (tagged) host.station.vlan_id = 100;
    host.station.strips_vlan = dice.one_in(2);
    host.device.window = dice.pick({0, 0, 1, 2, 7, 16, 33, 1024});
    if (dice.one_in(2)) host.device.flags |= UROCE_DEVICE_SINGLE_THREADED;
    if (dice.one_in(4)) host.device.flags |= UROCE_DEVICE_PREDICTABLE_IDS;
    if (dice.one_in(4)) host.device.flags |= UROCE_DEVICE_TEXTBOOK_RECOVERY;
    if (dice.one_in(4)) host.device.flags |= UROCE_DEVICE_NO_CONGESTION_CONTROL;
    if (dice.one_in(2)) host.device.flags |= UROCE_DEVICE_KEEPS_POLLING;
    host.buffer_size = 64;
    host.cq_entries = 1;
  }
  return hosts;
}

std::vector<FlowKind> draw_flows(Dice& dice) {
  using enum FlowKind;
  std::vector<FlowKind> flows(dice.between(1, 5));
  for (FlowKind& kind : flows) kind = dice.pick({rc, rc, rc, rc, rc, xrc, uc, ud, multicast});
  return flows;
}

uint64_t send_operations(ibv_qp_type type) {
  uint64_t all = IBV_QP_EX_WITH_SEND | IBV_QP_EX_WITH_SEND_WITH_IMM;
  if (type == IBV_QPT_UD) return all;
  all |= IBV_QP_EX_WITH_RDMA_WRITE | IBV_QP_EX_WITH_RDMA_WRITE_WITH_IMM;
  if (type == IBV_QPT_UC) return all;
  return all | IBV_QP_EX_WITH_RDMA_READ | IBV_QP_EX_WITH_ATOMIC_CMP_AND_SWP |
         IBV_QP_EX_WITH_ATOMIC_FETCH_AND_ADD | IBV_QP_EX_WITH_LOCAL_INV | IBV_QP_EX_WITH_BIND_MW |
         IBV_QP_EX_WITH_SEND_WITH_INV | IBV_QP_EX_WITH_ATOMIC_WRITE | UROCE_QP_EX_WITH_FLUSH;
}

}  // namespace

Scenario::Scenario(Dice& dice)
    : weather(dice.pick(
          {Weather::clear, Weather::rough, Weather::rough, Weather::rough, Weather::harsh})),
      faults(draw_faults(dice, weather)),
      mtu(dice.pick(
          {IBV_MTU_256, IBV_MTU_256, IBV_MTU_512, IBV_MTU_1024, IBV_MTU_2048, IBV_MTU_4096})),
      longest_message(std::min(mtu_bytes() * dice.pick({1, 3, 3, 8, 8, 40, 150}), 48U * 1024)),
      hosts(draw_hosts(dice, mtu_bytes())),
      flows(draw_flows(dice)),
      requests(dice.between(5, 60)),
      mishaps(dice.one_in(2)),
      late_receives(dice.one_in(2)),
      poll_interval(dice.pick<Duration>({200ns, 1us, 5us})),
      think_time(dice.pick({1us, 5us, 40us})) {}

std::string Scenario::describe() const {
  std::string kinds;
  for (const FlowKind kind : flows) {
    kinds += std::array{" rc", " xrc", " uc", " ud", " multicast"}.at(static_cast<size_t>(kind));
  }
  std::string windows;
  for (const test::HostConfig& host : hosts) windows += text(" ", host.device.window);
  return text("flows", kinds, "; windows", windows, "; MTU ", mtu_bytes(), "; ",
              std::array{"clear", "rough", "harsh"}.at(static_cast<size_t>(weather)), ", loss ",
              faults.loss, ", duplication ", faults.duplication, ", reordering ", faults.reordering,
              ", corruption ", faults.corruption, ", back-pressure ", faults.back_pressure);
}

uint32_t Scenario::draw_length(Dice& dice, uint32_t longest) const {
  switch (dice.below(8)) {
    case 0:
      return dice.below(2);
    case 1:
    case 2:
      return dice.between(1, 64);
    case 3:
    case 4: {
      const uint32_t packets = dice.between(1, longest / mtu_bytes());
      return std::min(longest, packets * mtu_bytes() - 1 + dice.below(3));
    }
    case 5:
      return dice.between(1, mtu_bytes());
    default:
      return dice.between(1, longest);
  }
}

test::QpConfig Scenario::draw_qp(Dice& dice, ibv_qp_type type) const {
  test::QpConfig config{.type = type};
  config.cap = {.max_send_wr = dice.pick({1U, 3U, 8U, 32U}),
                .max_recv_wr = dice.pick({1U, 5U, 32U}),
                .max_send_sge = dice.between(1, kMaxSges),
                .max_recv_sge = dice.between(1, kMaxSges),
                .max_inline_data = dice.pick({0U, 64U, 512U})};
  config.signal_all = dice.one_in(5);
  if (dice.one_in(2)) config.send_ops = send_operations(type);
  config.mtu = mtu;
  config.psn = dice.one_in(3) ? dice.word() & kMask24 : kMask24 - dice.below(100);
  config.min_rnr_timer = dice.between(1, 14);
  config.timeout = dice.between(weather == Weather::harsh ? 4 : kLongTimeout, 14);
  if (weather == Weather::harsh && dice.one_in(4)) config.retry_cnt = dice.below(7);
  config.max_dest_rd_atomic = dice.pick({1, 2, 3, 16});
  return config;
}

}  // namespace uroce::sim
