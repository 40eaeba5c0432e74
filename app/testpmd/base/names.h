// The names that users give to the constants of the verbs.
#pragma once

#include <uroce/uroce.h>

#include "app/testpmd/base/record.h"

namespace uroce::testpmd {

inline constexpr auto kQpTypes = std::to_array<Choice>({
    {"rc", IBV_QPT_RC},
    {"uc", IBV_QPT_UC},
    {"ud", IBV_QPT_UD},
    {"xrc-send", IBV_QPT_XRC_SEND},
    {"xrc-recv", IBV_QPT_XRC_RECV},
});

inline constexpr auto kQpStates =
    numbered(IBV_QPS_RESET, "reset", "init", "rtr", "rts", "sqd", "sqe", "err");

inline constexpr auto kPathMtus = numbered(IBV_MTU_256, "256", "512", "1024", "2048", "4096");

inline constexpr auto kAccessRights = std::to_array<Choice>({
    {"none", 0},
    {"local-write", IBV_ACCESS_LOCAL_WRITE},
    {"remote-write", IBV_ACCESS_REMOTE_WRITE},
    {"remote-read", IBV_ACCESS_REMOTE_READ},
    {"remote-atomic", IBV_ACCESS_REMOTE_ATOMIC},
    {"bind", IBV_ACCESS_MW_BIND},
    {"flush", UROCE_ACCESS_FLUSH_GLOBAL},
});

inline constexpr auto kCompletionStatuses =
    numbered(IBV_WC_SUCCESS, "success", "loc-len-err", "loc-qp-op-err", "loc-eec-op-err",
             "loc-prot-err", "wr-flush-err", "mw-bind-err", "bad-resp-err", "loc-access-err",
             "rem-inv-req-err", "rem-access-err", "rem-op-err", "retry-exc-err",
             "rnr-retry-exc-err", "loc-rdd-viol-err", "rem-inv-rd-req-err", "rem-abort-err",
             "inv-eecn-err", "inv-eec-state-err", "fatal-err", "resp-timeout-err", "general-err");
static_assert(kCompletionStatuses.back().value == IBV_WC_GENERAL_ERR);

inline constexpr auto kCompletionOpcodes = std::to_array<Choice>({
    {"send", IBV_WC_SEND},
    {"write", IBV_WC_RDMA_WRITE},
    {"read", IBV_WC_RDMA_READ},
    {"compare-swap", IBV_WC_COMP_SWAP},
    {"fetch-add", IBV_WC_FETCH_ADD},
    {"bind", IBV_WC_BIND_MW},
    {"local-inv", IBV_WC_LOCAL_INV},
    {"flush", UROCE_WC_FLUSH},
    {"atomic-write", IBV_WC_ATOMIC_WRITE},
    {"recv", IBV_WC_RECV},
    {"recv-write-imm", IBV_WC_RECV_RDMA_WITH_IMM},
});

/// The connection manager's events are numbered from here, after the device's.
inline constexpr uint64_t kFirstCmEvent = 0x100;

inline constexpr auto kEventTypes = std::to_array<Choice>({
    {"cq-err", IBV_EVENT_CQ_ERR},
    {"qp-fatal", IBV_EVENT_QP_FATAL},
    {"qp-req-err", IBV_EVENT_QP_REQ_ERR},
    {"qp-access-err", IBV_EVENT_QP_ACCESS_ERR},
    {"comm-est", IBV_EVENT_COMM_EST},
    {"sq-drained", IBV_EVENT_SQ_DRAINED},
    {"path-mig", IBV_EVENT_PATH_MIG},
    {"path-mig-err", IBV_EVENT_PATH_MIG_ERR},
    {"device-fatal", IBV_EVENT_DEVICE_FATAL},
    {"port-active", IBV_EVENT_PORT_ACTIVE},
    {"port-err", IBV_EVENT_PORT_ERR},
    {"pkey-change", IBV_EVENT_PKEY_CHANGE},
    {"srq-err", IBV_EVENT_SRQ_ERR},
    {"srq-limit-reached", IBV_EVENT_SRQ_LIMIT_REACHED},
    {"qp-last-wqe-reached", IBV_EVENT_QP_LAST_WQE_REACHED},
    {"gid-change", IBV_EVENT_GID_CHANGE},
    {"addr-error", kFirstCmEvent + RDMA_CM_EVENT_ADDR_ERROR},
    {"route-error", kFirstCmEvent + RDMA_CM_EVENT_ROUTE_ERROR},
    {"connect-error", kFirstCmEvent + RDMA_CM_EVENT_CONNECT_ERROR},
    {"unreachable", kFirstCmEvent + RDMA_CM_EVENT_UNREACHABLE},
    {"rejected", kFirstCmEvent + RDMA_CM_EVENT_REJECTED},
    {"established", kFirstCmEvent + RDMA_CM_EVENT_ESTABLISHED},
    {"disconnected", kFirstCmEvent + RDMA_CM_EVENT_DISCONNECTED},
});

}  // namespace uroce::testpmd
