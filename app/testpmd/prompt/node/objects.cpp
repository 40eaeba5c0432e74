#include "app/testpmd/prompt/node/objects.h"

#include <arpa/inet.h>

#include "app/testpmd/base/names.h"
#include "app/testpmd/prompt/node/node.h"

namespace uroce::testpmd::prompt {
namespace {

std::string rights_text(uint64_t access) {
  Words names;
  for (const Choice& right : kAccessRights) {
    if ((access & right.value) != 0) names.emplace_back(right.name);
  }
  return names.empty() ? "none" : join(names, ",");
}

template <class T>
void destroy(const Object& object, Owned<T>& handle) {
  object.node.verbs.check(handle.get_deleter()(handle.get()),
                          text("destroy ", object.kind, " ", quote(object.name)));
  static_cast<void>(handle.release());
}

void add_status(Record& record, ibv_qp* qp) {
  constexpr auto kNoLimit = std::to_array<Choice>({{"unlimited", kUnlimitedCredits}});
  uroce_qp_status status{.size = sizeof status};
  must(uroce_query_qp_status(qp, &status), "query a QP");
  record.add_hex("psn", status.next_psn)
      .add_hex("unacked-psn", status.unacknowledged_psn)
      .add_hex("remote-psn", status.expected_psn)
      .add("msn", status.msn)
      .add_choice("credits", static_cast<uint32_t>(status.credits), kNoLimit)
      .add_text("recovery", status.recovery)
      .add("window", status.window)
      .add("round-trip-ns", status.round_trip_ns)
      .add_text("waiting-for", keyword(status.waiting_for))
      .add("engine", status.engine);
  if (status.vendor_err != 0) record.add_text("cause", uroce_vendor_err_str(status.vendor_err));
}

void detach_all(QueuePair& pair) {
  for (const ibv_gid& group : std::exchange(pair.groups, {})) {
    pair.node.verbs.detach_mcast(pair.qp.get(), &group, 0);
  }
}

}  // namespace

Record Region::record() const {
  return Record()
      .add("size", memory.bytes().size())
      .add_hex("address", address)
      .add_hex("lkey", mr->lkey)
      .add_hex("rkey", mr->rkey)
      .add_text("access", rights_text(access));
}

void Region::close() { destroy(*this, mr); }

MutableBytes Region::part(uint64_t offset, std::optional<uint64_t> length) const {
  const MutableBytes all = memory.bytes();
  if (offset > all.size() || length.value_or(0) > all.size() - offset) {
    refuse(ERANGE, "offset ", offset, " and length ", length.value_or(0), " run past the ",
           all.size(), " bytes of mr ", quote(name));
  }
  return all.subspan(offset, length.value_or(all.size() - offset));
}

Record Window::record() const { return Record().add_hex("rkey", rkey); }
void Window::close() { destroy(*this, mw); }

CompletionQueue::CompletionQueue(Node& owner, std::string own_name, uint32_t depth)
    : Object(owner, kKind, std::move(own_name)),
      cq(owner.verbs.check(owner.verbs.create_cq(owner.device.context(), static_cast<int>(depth),
                                                 static_cast<Object*>(this), nullptr, 0),
                           "create a CQ"),
         owner.verbs.destroy_cq) {}

Record CompletionQueue::record() const { return Record().add("depth", cq->cqe); }
void CompletionQueue::close() { destroy(*this, cq); }

std::optional<Record> CompletionQueue::poll() const {
  ibv_wc wc{};
  const int count = ibv_poll_cq(cq.get(), 1, &wc);
  if (count < 0) refuse(EOVERFLOW, "cannot poll ", quote(name), ", which has overrun");
  if (count == 0) return std::nullopt;
  Record record;
  record.add("id", wc.wr_id)
      .add_choice("status", wc.status, kCompletionStatuses)
      .add_hex("qpn", wc.qp_num);
  if (wc.status != IBV_WC_SUCCESS) {
    record.add_hex("vendor-err", wc.vendor_err);
    if (node.device.is_uroce()) record.add_text("cause", uroce_vendor_err_str(wc.vendor_err));
    return record;
  }
  record.add_choice("opcode", wc.opcode, kCompletionOpcodes);
  if ((wc.opcode & IBV_WC_RECV) != 0 || wc.opcode == IBV_WC_RDMA_READ) {
    record.add("length", wc.byte_len);
  }
  if ((wc.wc_flags & IBV_WC_WITH_IMM) != 0) record.add_hex("imm", ntohl(wc.imm_data));
  if ((wc.wc_flags & IBV_WC_WITH_INV) != 0) record.add_hex("invalidate", wc.invalidated_rkey);
  if ((wc.wc_flags & IBV_WC_GRH) != 0) record.add_hex("src-qp", wc.src_qp);
  return record;
}

Record SharedQueue::record() const {
  ibv_srq_attr attr{};
  node.verbs.check(node.verbs.query_srq(srq.get(), &attr), "query an SRQ");
  Record record;
  record.add("depth", attr.max_wr).add("limit", attr.srq_limit);
  if (uint32_t number = 0; cq && ibv_get_srq_num(srq.get(), &number) == 0) {
    record.add_hex("srqn", number);
  }
  return record;
}

void SharedQueue::close() { destroy(*this, srq); }

QueuePair::QueuePair(Node& owner, std::string own_name)
    : Object(owner, kKind, std::move(own_name)) {}

QueuePair::~QueuePair() {
  if (!qp) return;
  detach_all(*this);
  node.forget_qp(qp->qp_num);
}

void QueuePair::close() {
  const uint32_t number = qp->qp_num;
  detach_all(*this);
  link.reset();
  destroy(*this, qp);
  node.forget_qp(number);
}

ibv_qp_attr QueuePair::query() const {
  constexpr int kMask = IBV_QP_STATE | IBV_QP_PATH_MTU | IBV_QP_RQ_PSN | IBV_QP_SQ_PSN |
                        IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
                        IBV_QP_MIN_RNR_TIMER | IBV_QP_MAX_QP_RD_ATOMIC | IBV_QP_MAX_DEST_RD_ATOMIC;
  ibv_qp_attr attr{};
  ibv_qp_init_attr init{};
  node.verbs.check(node.verbs.query_qp(qp.get(), &attr, kMask, &init), "query a QP");
  return attr;
}

Record QueuePair::record() const {
  const ibv_qp_attr attr = query();
  Record record;
  record.add_hex("qpn", qp->qp_num)
      .add_choice("type", qp->qp_type, kQpTypes)
      .add_choice("transport", qp->qp_type, kQpTypes)
      .add_choice("state", attr.qp_state, kQpStates);
  if (peer) record.add_text("peer", to_string(*peer)).add_hex("remote-qpn", remote_qp);
  if (node.device.is_uroce()) {
    add_status(record, qp.get());
  } else {
    record.add_hex("psn", attr.sq_psn).add_hex("remote-psn", attr.rq_psn);
  }
  if (qp->qp_type == IBV_QPT_UD) return record.add_hex("qkey", qkey);
  if (peer) record.add("mtu", mtu_bytes(attr.path_mtu));
  if (remote)
    record.add_hex("remote-address", remote->address).add_hex("remote-rkey", remote->rkey);
  if (qp->qp_type == IBV_QPT_UC) return record;
  return record.add("timeout", attr.timeout)
      .add("retry", attr.retry_cnt)
      .add("rnr-retry", attr.rnr_retry)
      .add("rnr-timer", attr.min_rnr_timer)
      .add("reads", attr.max_rd_atomic)
      .add("remote-reads", attr.max_dest_rd_atomic);
}

void QueuePair::modify(ibv_qp_attr attr, int mask) {
  const bool moves = (mask & IBV_QP_STATE) != 0;
  node.verbs.check(node.verbs.modify_qp(qp.get(), &attr, mask),
                   moves ? text("move qp ", quote(name), " to ", name_of(kQpStates, attr.qp_state))
                         : text("modify qp ", quote(name)));
  if ((mask & IBV_QP_ACCESS_FLAGS) != 0) access = attr.qp_access_flags;
  if ((mask & IBV_QP_QKEY) != 0) qkey = attr.qkey;
  if ((mask & IBV_QP_AV) != 0) peer = address_of(attr.ah_attr.grh.dgid);
  if ((mask & IBV_QP_DEST_QPN) != 0) remote_qp = attr.dest_qp_num;
  if (moves && attr.qp_state == IBV_QPS_RESET) {
    peer.reset();
    remote.reset();
    link.reset();
    node.forget_qp(qp->qp_num);
  }
  register_with_fault_rules();
}

void QueuePair::initialise() {
  for (const ibv_qp_state state : {IBV_QPS_INIT, IBV_QPS_RTR, IBV_QPS_RTS}) {
    modify({.qp_state = state, .qkey = qkey, .qp_access_flags = access, .port_num = 1},
           required_mask(qp->qp_type, state));
    if (qp->qp_type != IBV_QPT_UD) return;
  }
}

void QueuePair::register_with_fault_rules() const {
  if (!node.device.is_uroce() || !peer || qp->qp_type == IBV_QPT_UD) return;
  const Record now = record();
  const FaultRules::Progress progress{Psn(now.at("remote-psn").number).previous(),
                                      static_cast<uint32_t>(now.at("msn").number)};
  const FaultRules::Peer other{*peer, remote_qp, static_cast<uint32_t>(now.at("mtu").number)};
  node.frame_hook().edit([&](FaultRules& rules) { rules.connect(qp->qp_num, other, progress); });
}

ibv_ah* QueuePair::path_to(const IpAddress& destination) {
  if (const auto known = paths.find(destination); known != paths.end()) {
    return known->second.get();
  }
  const Provider& verbs = node.verbs;
  ibv_ah_attr attr = node.device.path_to(destination);
  Owned<ibv_ah> path(
      verbs.check(verbs.create_ah(node.device.pd(), &attr), text("reach ", destination)),
      verbs.destroy_ah);
  return paths.emplace(destination, std::move(path)).first->second.get();
}

}  // namespace uroce::testpmd::prompt
