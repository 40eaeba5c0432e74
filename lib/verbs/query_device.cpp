// What the device says of itself. A capability that it reports works.
#include <uroce/verbs.h>

#include "lib/device/context.h"
#include "lib/verbs/operations.h"

namespace uroce::lib {
namespace {

/// There is no OUI to give; Soft-RoCE says the same.
constexpr uint32_t kNoVendor = 0xFFFFFF;
constexpr uint32_t kClockKilohertz = 1'000'000;

ibv_device_attr basic_attributes(Device& device) {
  const uroce_limits& limits = device.limits();
  const auto guid = std::bit_cast<__be64>(device.engine().status().mac.eui64());
  const auto number = [](uint32_t limit) { return static_cast<int>(limit); };
  return {
      .fw_ver = UROCE_VERSION,
      .node_guid = guid,
      .sys_image_guid = guid,
      .max_mr_size = limits.mr_size,
      .page_size_cap = ~uint64_t{0xFFF},
      .vendor_id = kNoVendor,
      .vendor_part_id = wire::kRocePort,
      .max_qp = number(limits.qp),
      .max_qp_wr = number(limits.qp_wr),
      .device_cap_flags =
          IBV_DEVICE_BAD_PKEY_CNTR | IBV_DEVICE_BAD_QKEY_CNTR | IBV_DEVICE_AUTO_PATH_MIG |
          IBV_DEVICE_CURR_QP_STATE_MOD | IBV_DEVICE_PORT_ACTIVE_EVENT | IBV_DEVICE_SYS_IMAGE_GUID |
          IBV_DEVICE_RC_RNR_NAK_GEN | IBV_DEVICE_SRQ_RESIZE | IBV_DEVICE_MEM_WINDOW |
          IBV_DEVICE_XRC | IBV_DEVICE_MEM_MGT_EXTENSIONS | IBV_DEVICE_MEM_WINDOW_TYPE_2B,
      .max_sge = number(limits.sge),
      .max_sge_rd = number(limits.sge),
      .max_cq = number(limits.cq),
      .max_cqe = number(limits.cqe),
      .max_mr = number(limits.mr),
      .max_pd = number(limits.pd),
      .max_qp_rd_atom = number(limits.rd_atomic),
      .max_res_rd_atom = number(limits.rd_atomic * limits.qp),
      .max_qp_init_rd_atom = number(limits.rd_atomic),
      .atomic_cap = IBV_ATOMIC_GLOB,
      .max_mw = number(limits.mw),
      .max_mcast_grp = number(limits.mcast_grp),
      .max_mcast_qp_attach = number(limits.mcast_qp_attach),
      .max_total_mcast_qp_attach = number(limits.mcast_grp * limits.mcast_qp_attach),
      .max_ah = number(limits.ah),
      .max_srq = number(limits.srq),
      .max_srq_wr = number(limits.srq_wr),
      .max_srq_sge = number(limits.sge),
      .max_pkeys = roce::Resources::kPkeyCount,
      // 4.096 us << 12 is 17 ms: an ACK waits for a thread to be scheduled.
      .local_ca_ack_delay = 12,
      .phys_port_cnt = 1,
  };
}

ibv_device_attr_ex extended_attributes(Device& device) {
  constexpr uint32_t kDatagram =
      IBV_ODP_SUPPORT_SEND | IBV_ODP_SUPPORT_RECV | IBV_ODP_SUPPORT_SRQ_RECV;
  constexpr uint32_t kUnreliable = kDatagram | IBV_ODP_SUPPORT_WRITE;
  constexpr uint32_t kReliable = kUnreliable | IBV_ODP_SUPPORT_READ | IBV_ODP_SUPPORT_ATOMIC;
  constexpr uint32_t kPaced = 1U << IBV_QPT_RC | 1U << IBV_QPT_UC | 1U << IBV_QPT_UD |
                              1U << IBV_QPT_XRC_SEND | 1U << IBV_QPT_XRC_RECV;
  const ibv_device_attr basic = basic_attributes(device);
  return {
      .orig_attr = basic,
      .odp_caps = {IBV_ODP_SUPPORT | IBV_ODP_SUPPORT_IMPLICIT, {kReliable, kUnreliable, kDatagram}},
      .completion_timestamp_mask = INT64_MAX,
      .hca_core_clock = kClockKilohertz,
      .device_cap_flags_ex = basic.device_cap_flags,
      .packet_pacing_caps = {1, UINT32_MAX, kPaced},
      .max_dm_size = device.limits().dm_size,
      .xrc_odp_caps = kReliable & ~IBV_ODP_SUPPORT_RECV,
      .phys_port_cnt_ex = 1,
  };
}

int query_extended(ibv_context* context, const ibv_query_device_ex_input* input,
                   ibv_device_attr_ex* attr, size_t size) {
  return control(context, [&](Device& device) {
    if (input != nullptr && input->comp_mask != 0) refuse(EINVAL, "comp_mask must be 0");
    copy_fitted(attr, size, extended_attributes(device));
  });
}

int query_clock(ibv_context* context, ibv_values_ex* values) {
  if ((values->comp_mask & ~IBV_VALUES_MASK_RAW_CLOCK) != 0) {
    return report_error(EINVAL, "comp_mask has unknown bits");
  }
  // As on hardware, the raw clock is the completions' own, whole in tv_nsec.
  values->raw_clock = {0, Device::of(context).now().time_since_epoch().count()};
  return 0;
}

}  // namespace

void offer_device_queries(verbs_context& context) {
  context.query_device_ex = query_extended;
  context.query_rt_values = query_clock;
}

}  // namespace uroce::lib

using namespace uroce::lib;

int uroce_query_device(ibv_context* context, ibv_device_attr* attr) {
  return control(context, [&](Device& device) { *attr = basic_attributes(device); });
}
