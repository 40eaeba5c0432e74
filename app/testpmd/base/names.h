// The names that users give to the constants of the verbs.
#pragma once

#include <uroce/uroce.h>

#include <array>

#include "app/testpmd/base/record.h"

namespace uroce::testpmd {

inline constexpr auto kQpTypes = std::to_array<Choice>({
    {"rc", IBV_QPT_RC},
    {"uc", IBV_QPT_UC},
    {"ud", IBV_QPT_UD},
    {"xrc-send", IBV_QPT_XRC_SEND},
    {"xrc-recv", IBV_QPT_XRC_RECV},
});

inline constexpr auto kQpStates = std::to_array<Choice>({
    {"reset", IBV_QPS_RESET},
    {"init", IBV_QPS_INIT},
    {"rtr", IBV_QPS_RTR},
    {"rts", IBV_QPS_RTS},
    {"sqd", IBV_QPS_SQD},
    {"sqe", IBV_QPS_SQE},
    {"err", IBV_QPS_ERR},
});

inline constexpr auto kPathMtus = std::to_array<Choice>({
    {"256", IBV_MTU_256},
    {"512", IBV_MTU_512},
    {"1024", IBV_MTU_1024},
    {"2048", IBV_MTU_2048},
    {"4096", IBV_MTU_4096},
});

inline constexpr auto kAccessRights = std::to_array<Choice>({
    {"none", 0},
    {"local-write", IBV_ACCESS_LOCAL_WRITE},
    {"remote-write", IBV_ACCESS_REMOTE_WRITE},
    {"remote-read", IBV_ACCESS_REMOTE_READ},
    {"remote-atomic", IBV_ACCESS_REMOTE_ATOMIC},
    {"bind", IBV_ACCESS_MW_BIND},
    {"flush", UROCE_ACCESS_FLUSH_GLOBAL},
});

inline constexpr auto kCompletionStatuses = std::to_array<Choice>({
    {"success", IBV_WC_SUCCESS},
    {"loc-len-err", IBV_WC_LOC_LEN_ERR},
    {"loc-qp-op-err", IBV_WC_LOC_QP_OP_ERR},
    {"loc-prot-err", IBV_WC_LOC_PROT_ERR},
    {"wr-flush-err", IBV_WC_WR_FLUSH_ERR},
    {"mw-bind-err", IBV_WC_MW_BIND_ERR},
    {"bad-resp-err", IBV_WC_BAD_RESP_ERR},
    {"loc-access-err", IBV_WC_LOC_ACCESS_ERR},
    {"rem-inv-req-err", IBV_WC_REM_INV_REQ_ERR},
    {"rem-access-err", IBV_WC_REM_ACCESS_ERR},
    {"rem-op-err", IBV_WC_REM_OP_ERR},
    {"retry-exc-err", IBV_WC_RETRY_EXC_ERR},
    {"rnr-retry-exc-err", IBV_WC_RNR_RETRY_EXC_ERR},
    {"rem-abort-err", IBV_WC_REM_ABORT_ERR},
    {"fatal-err", IBV_WC_FATAL_ERR},
    {"resp-timeout-err", IBV_WC_RESP_TIMEOUT_ERR},
    {"general-err", IBV_WC_GENERAL_ERR},
});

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
