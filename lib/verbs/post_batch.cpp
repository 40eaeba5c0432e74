// The ibv_wr_* calls. They build requests past the ring's tail, where the engine does not look,
// so that an abort or an error leaves no trace.
#include <uroce/verbs.h>

#include "lib/verbs/request_writer.h"

namespace uroce::lib {
namespace {

using roce::SendRequest;

/// What a request needs from setters.
enum Part : uint8_t { kData = 1, kTarget = 2, kSrq = 4 };

/// The bit of an opcode in send_ops_flags.
constexpr uint64_t flag_of(uint32_t opcode) {
  if (opcode == roce::kWrFlush) return UROCE_QP_EX_WITH_FLUSH;
  if (opcode == IBV_WR_ATOMIC_WRITE) return IBV_QP_EX_WITH_ATOMIC_WRITE;
  return uint64_t{1} << opcode;
}
static_assert(flag_of(IBV_WR_SEND_WITH_INV) == IBV_QP_EX_WITH_SEND_WITH_INV);

void keep_error(OpenBatch& batch, int error) { batch.error = static_cast<uint8_t>(error); }

// A request with no data setter is an empty one, except that an atomic needs room for its result.
int check_finished(const Qp& qp) {
  if ((qp.batch.missing & kTarget) != 0) return reject("a UD request needs ibv_wr_set_ud_addr");
  if ((qp.batch.missing & kSrq) != 0) return reject("an XRC request needs ibv_wr_set_xrc_srqn");
  if ((qp.batch.missing & kData) != 0 && qp.sends.at(qp.batch.end - 1).kind().is_atomic()) {
    return reject("an atomic needs an SGE");
  }
  return 0;
}

/// Starts a request, and lets `fill` write its operands.
template <class Fill>
void build(ibv_qp_ex* verbs, uint32_t opcode, Fill fill) {
  Qp& qp = Qp::of(verbs);
  OpenBatch& batch = qp.batch;
  int error = batch.error != 0 ? batch.error : check_finished(qp);
  if (error == 0 && (batch.operations & flag_of(opcode)) == 0) {
    error = reject("the operation is not among the QP's send_ops_flags");
  }
  if (error == 0) error = check_request(qp, batch.end, opcode, verbs->wr_flags);
  keep_error(batch, error);
  if (error != 0) return;

  SendRequest& request = start_request(qp, batch.end++, verbs->wr_id, opcode, verbs->wr_flags);
  const roce::RequestKind& kind = request.kind();
  const bool has_data = kind.sends_data() || kind.is_atomic() || opcode == IBV_WR_RDMA_READ;
  batch.missing = has_data ? kData : 0;
  if (qp.type == IBV_QPT_UD) batch.missing |= kTarget;
  if (qp.type == IBV_QPT_XRC_SEND && !kind.is_local()) batch.missing |= kSrq;
  fill(qp, request);
}

[[gnu::flatten, gnu::always_inline]] inline void build_plain(
    ibv_qp_ex* verbs, uint32_t opcode, uint32_t extra, const roce::RemoteOperands& remote = {},
    uint32_t length = 0) {
  build(verbs, opcode, [&](Qp&, SendRequest& request) {
    request.extra = extra;
    request.remote = remote;
    request.length = length;
  });
}

/// Lets `fill` write a part of the latest request, if that is waiting for it.
template <class Fill>
void set(ibv_qp_ex* verbs, Part part, Fill fill) {
  Qp& qp = Qp::of(verbs);
  OpenBatch& batch = qp.batch;
  if (batch.error != 0) return;
  if ((batch.missing & part) != 0) {
    batch.missing &= ~part;
    return keep_error(batch, fill(qp, qp.sends.at(batch.end - 1)));
  }
  // Programs call the same setters after each builder, a bind's too.
  if (batch.end != qp.sends.tail() && qp.sends.at(batch.end - 1).kind().is_local()) return;
  keep_error(batch, reject("an ibv_wr_set_* call does not fit the request before it"));
}

[[gnu::always_inline]] inline void set_sge_list(ibv_qp_ex* verbs, size_t count,
                                                const ibv_sge* list) {
  set(verbs, kData, [&](Qp& qp, SendRequest& request) {
    const int error = set_sges(qp, request, list, count);
    return error != 0 ? error : check_atomic_length(request);
  });
}

void set_inline_list(ibv_qp_ex* verbs, size_t count, const ibv_data_buf* list) {
  set(verbs, kData, [&](Qp& qp, SendRequest& request) {
    int error = request.kind().sends_data() ? 0 : reject("only a SEND or WRITE can be inline");
    for (size_t i = 0; i < count && error == 0; ++i) {
      error = append_inline(qp, request, list[i].addr, list[i].length);
    }
    return error;
  });
}

void flush(ibv_qp_ex* verbs, uint32_t key, uint64_t address, size_t length, uint8_t type,
           uint8_t level) {
  build(verbs, roce::kWrFlush, [&](Qp& qp, SendRequest& request) {
    const uint32_t feth = uint32_t{level} << wire::Feth::kSelectivityShift | type;
    request.remote = {address, MemoryKey{key}, 0, feth};
    request.length = static_cast<uint32_t>(length);
    if (type == 0 || type > (UROCE_FLUSH_GLOBAL | UROCE_FLUSH_PERSISTENT) ||
        level > UROCE_FLUSH_MR || (level == UROCE_FLUSH_RANGE && length > UINT32_MAX)) {
      keep_error(qp.batch, reject("a FLUSH's type, level or length is out of range"));
    }
  });
}

void start(ibv_qp_ex* verbs) {
  Qp& qp = Qp::of(verbs);
  qp.send_lock.lock();
  qp.batch.end = qp.sends.tail();
  qp.batch.missing = 0;
  keep_error(qp.batch, check_can_send(qp));
}

[[gnu::noinline]] void update_window_keys(const Qp& qp) {
  for (uint32_t slot = qp.sends.tail(); slot != qp.batch.end; ++slot) {
    if (qp.sends.at(slot).opcode == IBV_WR_BIND_MW) update_window_key(qp.sends.at(slot));
  }
}

int complete(ibv_qp_ex* verbs) {
  Qp& qp = Qp::of(verbs);
  const int error = qp.batch.error != 0 ? qp.batch.error : check_finished(qp);
  if (error == 0) {
    if ((qp.batch.operations & IBV_QP_EX_WITH_BIND_MW) != 0) update_window_keys(qp);
    qp.sends.publish(qp.batch.end);
  }
  qp.send_lock.unlock();
  if (error == 0) qp.device.ring(qp);
  return error;
}

void offer_builders(ibv_qp_ex& ex) {
  ex.wr_send = [](ibv_qp_ex* qp) { build_plain(qp, IBV_WR_SEND, 0); };
  ex.wr_send_imm = [](ibv_qp_ex* qp, __be32 data) { build_plain(qp, IBV_WR_SEND_WITH_IMM, data); };
  ex.wr_send_inv = [](ibv_qp_ex* qp, uint32_t key) { build_plain(qp, IBV_WR_SEND_WITH_INV, key); };
  ex.wr_local_inv = [](ibv_qp_ex* qp, uint32_t key) { build_plain(qp, IBV_WR_LOCAL_INV, key); };
  ex.wr_rdma_read = [](ibv_qp_ex* qp, uint32_t key, uint64_t address) {
    build_plain(qp, IBV_WR_RDMA_READ, 0, {address, MemoryKey{key}});
  };
  ex.wr_rdma_write = [](ibv_qp_ex* qp, uint32_t key, uint64_t address) {
    build_plain(qp, IBV_WR_RDMA_WRITE, 0, {address, MemoryKey{key}});
  };
  ex.wr_rdma_write_imm = [](ibv_qp_ex* qp, uint32_t key, uint64_t address, __be32 data) {
    build_plain(qp, IBV_WR_RDMA_WRITE_WITH_IMM, data, {address, MemoryKey{key}});
  };
  ex.wr_atomic_cmp_swp = [](ibv_qp_ex* qp, uint32_t key, uint64_t address, uint64_t compare,
                            uint64_t swap) {
    build_plain(qp, IBV_WR_ATOMIC_CMP_AND_SWP, 0, {address, MemoryKey{key}, 0, swap, compare});
  };
  ex.wr_atomic_fetch_add = [](ibv_qp_ex* qp, uint32_t key, uint64_t address, uint64_t add) {
    build_plain(qp, IBV_WR_ATOMIC_FETCH_AND_ADD, 0, {address, MemoryKey{key}, 0, add});
  };
  ex.wr_atomic_write = [](ibv_qp_ex* qp, uint32_t key, uint64_t address, const void* data) {
    const auto value = load<uint64_t>(static_cast<const uint8_t*>(data));
    build_plain(qp, IBV_WR_ATOMIC_WRITE, 0, {address, MemoryKey{key}, 0, value}, sizeof value);
  };
  ex.wr_bind_mw = [](ibv_qp_ex* verbs, ibv_mw* window, uint32_t key, const ibv_mw_bind_info* info) {
    build(verbs, IBV_WR_BIND_MW, [&](Qp& qp, SendRequest& request) {
      keep_error(qp.batch, set_binding(qp, request, window, IBV_MW_TYPE_2, key, *info));
    });
  };
  ex.wr_send_tso = [](ibv_qp_ex* qp, void*, uint16_t, uint16_t) { build_plain(qp, IBV_WR_TSO, 0); };
}

void offer_setters(ibv_qp_ex& ex) {
  ex.wr_set_sge_list = set_sge_list;
  ex.wr_set_sge = [](ibv_qp_ex* qp, uint32_t key, uint64_t address, uint32_t length) {
    const ibv_sge sge{address, length, key};
    set_sge_list(qp, 1, &sge);
  };
  ex.wr_set_inline_data_list = set_inline_list;
  ex.wr_set_inline_data = [](ibv_qp_ex* qp, void* data, size_t length) {
    const ibv_data_buf buffer{data, length};
    set_inline_list(qp, 1, &buffer);
  };
  ex.wr_set_ud_addr = [](ibv_qp_ex* verbs, ibv_ah* ah, uint32_t number, uint32_t qkey) {
    set(verbs, kTarget,
        [&](Qp& qp, SendRequest& request) { return set_target(qp, request, ah, number, qkey); });
  };
  ex.wr_set_xrc_srqn = [](ibv_qp_ex* verbs, uint32_t number) {
    set(verbs, kSrq, [&](Qp&, SendRequest& request) {
      request.remote.xrc_srq = number;
      return 0;
    });
  };
}

}  // namespace

void check_batch_operations(ibv_qp_type type, uint64_t operations) {
  uint64_t possible = 0;
  for (uint32_t opcode = 0; opcode < roce::kRequestKinds.size(); ++opcode) {
    if (roce::kRequestKinds[opcode].allowed.has(type)) possible |= flag_of(opcode);
  }
  // Programs give both halves of XRC the same flags.
  if (type != IBV_QPT_XRC_RECV) check_known("send_ops_flags", operations, possible);
}

void offer_batches(ibv_qp_ex& qp) {
  qp.wr_start = start;
  qp.wr_complete = complete;
  qp.wr_abort = [](ibv_qp_ex* verbs) { Qp::of(verbs).send_lock.unlock(); };
  offer_builders(qp);
  offer_setters(qp);
}

}  // namespace uroce::lib

void uroce_wr_flush(ibv_qp_ex* qp, uint32_t rkey, uint64_t remote_addr, size_t length, uint8_t type,
                    uint8_t level) {
  uroce::lib::flush(qp, rkey, remote_addr, length, type, level);
}
