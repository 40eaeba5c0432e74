#include "pmd/ethdev/flow_control.h"

#include "roce/base/error.h"

namespace uroce::pmd {
namespace {

/// In units of 512 bit times. The NIC ends a pause early once its buffer has drained.
constexpr uint16_t kLongestPause = 0xFFFF;

rte_eth_fc_mode mode_of(PauseFrames pause) {
  if (pause.obey) return pause.send ? RTE_ETH_FC_FULL : RTE_ETH_FC_RX_PAUSE;
  return pause.send ? RTE_ETH_FC_TX_PAUSE : RTE_ETH_FC_NONE;
}

// These three return 0 or a negative errno.

int set_pause(const Plan& plan, PauseFrames pause) {
  rte_eth_fc_conf link{};
  if (const int result = rte_eth_dev_flow_ctrl_get(plan.port_id, &link); result != 0) return result;
  link.mode = mode_of(pause);
  return rte_eth_dev_flow_ctrl_set(plan.port_id, &link);
}

int set_pfc_of_each_queue(const Plan& plan, uint8_t priority) {
  int result = 0;
  for (uint16_t queue = 0; result == 0 && queue < plan.sockets.size(); ++queue) {
    rte_eth_pfc_queue_conf conf{
        RTE_ETH_FC_FULL, {queue, priority}, {kLongestPause, queue, priority}};
    result = rte_eth_dev_priority_flow_ctrl_queue_configure(plan.port_id, &conf);
  }
  return result;
}

int set_pfc(const Plan& plan, uint8_t priority) {
  // The driver's own water marks suit its buffer.
  rte_eth_pfc_conf pfc{.priority = priority};
  if (const int result = rte_eth_dev_flow_ctrl_get(plan.port_id, &pfc.fc); result != 0)
    return result;
  // A link has pause frames or PFC, never both, and PFC is not negotiated with the link.
  pfc.fc.mode = RTE_ETH_FC_NONE;
  pfc.fc.autoneg = 0;
  if (const int result = rte_eth_dev_flow_ctrl_set(plan.port_id, &pfc.fc); result != 0)
    return result;

  // A driver has one of ethdev's two calls for PFC.
  if (rte_eth_pfc_queue_info info{};
      rte_eth_dev_priority_flow_ctrl_queue_info_get(plan.port_id, &info) == 0) {
    return set_pfc_of_each_queue(plan, priority);
  }
  pfc.fc.mode = RTE_ETH_FC_FULL;
  if (pfc.fc.pause_time == 0) pfc.fc.pause_time = kLongestPause;
  return rte_eth_dev_priority_flow_ctrl_set(plan.port_id, &pfc);
}

void check_has_pfc(const Plan& plan, uint8_t priority, int result) {
  // i40e answers ENOSYS.
  if (result != -ENOTSUP && result != -ENOSYS) return;
  refuse(EOPNOTSUPP, "the driver of ", plan.label, " cannot turn on PFC: leave it out, and if the ",
         "kernel also drives the NIC, run `dcb pfc set dev NAME prio-pfc ", int{priority}, ":on`");
}

}  // namespace

void set_flow_control(const Plan& plan, const EthdevOptions& options) {
  if (options.pause) plan.require(set_pause(plan, *options.pause), "set pause frames");
  if (!options.pfc_priority) return;
  const int result = set_pfc(plan, *options.pfc_priority);
  check_has_pfc(plan, *options.pfc_priority, result);
  plan.require(result, text("turn on PFC for priority ", int{*options.pfc_priority}));
}

}  // namespace uroce::pmd
