// Making, connecting and asking QPs of any type.
#pragma once

#include "test/support/host.h"

namespace uroce::test {

inline constexpr uint32_t kQkey = 0x11223344;

struct QpConfig {
  ibv_qp_type type = IBV_QPT_RC;
  ibv_qp_cap cap = {.max_send_wr = 128,
                    .max_recv_wr = 128,
                    .max_send_sge = 4,
                    .max_recv_sge = 4,
                    .max_inline_data = 64};
  bool signal_all = false;
  /// IBV_QP_EX_WITH_* bits, for the ibv_wr_* calls.
  uint64_t send_ops = 0;
  // Null takes the host's own; for `srq`, none.
  ibv_pd* pd = nullptr;
  ibv_cq* send_cq = nullptr;
  ibv_cq* recv_cq = nullptr;
  ibv_srq* srq = nullptr;

  int access = kRemoteAccess;
  uint16_t pkey_index = 0;
  uint32_t qkey = kQkey;

  uint8_t gid = kIpv4Gid;
  ibv_mtu mtu = IBV_MTU_1024;
  uint8_t max_dest_rd_atomic = 16;
  /// 0.64 ms.
  uint8_t min_rnr_timer = 12;

  /// The first that this QP sends.
  uint32_t psn = 0;
  /// 67 ms.
  uint8_t timeout = 14;
  uint8_t retry_cnt = 7;
  uint8_t rnr_retry = 7;
  uint8_t max_rd_atomic = 16;
};

/// The other end of a connection.
struct Peer {
  IpAddress address;
  uint32_t qp_num = 0;
  /// The first that it sends.
  uint32_t psn = 0;
};

/// The arguments of one uroce_modify_qp(), for a test to change before it applies them.
struct Transition {
  ibv_qp_attr attr{};
  int mask = IBV_QP_STATE;

  [[nodiscard]] int apply(ibv_qp* qp) { return uroce_modify_qp(qp, &attr, mask); }
};

// Each has just the attributes that the move requires of the config's type.
Transition to_init(const QpConfig& config);
Transition to_rtr(const QpConfig& config, const Peer& peer);
Transition to_rts(const QpConfig& config);

ibv_ah_attr path_to(const IpAddress& address, uint8_t gid = kIpv4Gid);
ibv_gid gid_of(const IpAddress& address);

/// Leaves it in RESET.
ibv_qp* create_qp(Host& host, const QpConfig& config = {}, Where where = {});
/// From RESET to RTS. A UD QP needs no peer.
void connect(ibv_qp* qp, const QpConfig& config, const Peer& peer = {}, Where where = {});

struct QpPair {
  ibv_qp* a;
  ibv_qp* b;
};

/// Both in RTS. `a` and `b` may be the same host.
QpPair connected_pair(Host& a, const QpConfig& at_a, Host& b, const QpConfig& at_b,
                      Where where = {});
/// With type IBV_QPT_XRC_SEND, b's end is the IBV_QPT_XRC_RECV.
QpPair connected_pair(Host& a, Host& b, const QpConfig& config = {}, Where where = {});

/// A move that needs no attribute: to ERR, RESET or SQD, or back to RTS.
void move_to(ibv_qp* qp, ibv_qp_state state, Where where = {});
ibv_qp_attr attributes_of(ibv_qp* qp);
ibv_qp_state state_of(ibv_qp* qp);
uroce_qp_status status_of(ibv_qp* qp);
uint32_t number_of(ibv_srq* xrc_srq);

}  // namespace uroce::test
