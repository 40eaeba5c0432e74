#include "app/testpmd/prompt/node/objects.h"

#include <arpa/inet.h>

#include "app/testpmd/base/names.h"
#include "app/testpmd/prompt/language/listing.h"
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

Listing list_completion(const ibv_wc& wc, bool is_uroce) {
  const bool good = wc.status == IBV_WC_SUCCESS;
  const auto has = [&](unsigned flag) { return good && (wc.wc_flags & flag) != 0; };
  Listing list;
  list.add(number("id", {}, UINT64_MAX), wc.wr_id)
      .add(choice("status", kCompletionStatuses, "Success unless given"), wc.status)
      .add_hex(number("qpn", {}, kMask24), wc.qp_num);
  list.when(!good).add_hex(number("vendor-err", "The device's code for a failure"), wc.vendor_err);
  list.when(!good && is_uroce)
      .add_text(value("cause", Kind::kText, "Why it failed"), uroce_vendor_err_str(wc.vendor_err));
  list.when(good).add(choice("opcode", kCompletionOpcodes), wc.opcode);
  list.when(good && ((wc.opcode & IBV_WC_RECV) != 0 || wc.opcode == IBV_WC_RDMA_READ))
      .add(number("length", "The bytes of a receive or a READ"), wc.byte_len);
  list.when(has(IBV_WC_WITH_IMM)).add_hex(number("imm", {}), ntohl(wc.imm_data));
  list.when(has(IBV_WC_WITH_INV)).add_hex(number("invalidate", {}), wc.invalidated_rkey);
  list.when(has(IBV_WC_GRH))
      .add_hex(number("src-qp", "The sender of a datagram", kMask24), wc.src_qp);
  return list;
}

struct QpFacts {
  uint32_t number = 0;
  ibv_qp_type type = IBV_QPT_RC;
  ibv_qp_attr attr{};
  /// Other devices give only the next PSN and the expected one.
  bool is_uroce = false;
  uroce_qp_status status{.size = sizeof(uroce_qp_status), .waiting_for = "", .recovery = ""};
  uint32_t qkey = 0;
  std::optional<IpAddress> peer;
  uint32_t remote_qp = 0;
  std::optional<RemoteRegion> remote;
};

void list_status(Listing& list, const uroce_qp_status& status, bool is_uroce) {
  list.when(true).add_hex(number("psn", "The next PSN that it sends", kMask24), status.next_psn);
  list.when(is_uroce).add_hex(number("unacked-psn", "Its oldest unacknowledged PSN", kMask24),
                              status.unacknowledged_psn);
  list.when(true).add_hex(number("remote-psn", "The next PSN that it expects", kMask24),
                          status.expected_psn);
  list.when(is_uroce)
      .add(number("msn", "Messages received", kMask24), status.msn)
      .add(credit_count("Receives that the peer has promised"),
           static_cast<uint32_t>(status.credits))
      .add_text(value("recovery", Kind::kKeyword, "selective, standard, textbook or none"),
                status.recovery)
      .add(number("window", "Packets that may be in flight", UINT64_MAX), status.window)
      .add(number("round-trip-ns", "The smoothed round-trip time", UINT64_MAX),
           status.round_trip_ns)
      .add_text(value("waiting-for", Kind::kKeyword, "What blocks its send queue, as in 'show qp'"),
                keyword(status.waiting_for))
      .add(number("engine", "The index of its engine"), status.engine);
  list.when(status.vendor_err != 0)
      .add_text(value("cause", Kind::kText, "Why it failed"),
                uroce_vendor_err_str(status.vendor_err));
}

Listing list_qp(const QpFacts& qp) {
  const bool connects = qp.type != IBV_QPT_UD;
  const RemoteRegion remote = qp.remote.value_or(RemoteRegion{});
  const ibv_qp_attr& attr = qp.attr;
  Listing list;
  list.add_hex(number("qpn", "Its number", kMask24), qp.number)
      .add(choice("type", kQpTypes), qp.type)
      .add(choice("transport", kQpTypes), qp.type)
      .add(choice("state", kQpStates), attr.qp_state);
  list.when(qp.peer.has_value())
      .add_text(value("peer", Kind::kAddress, "The peer's address"),
                to_string(qp.peer.value_or(IpAddress{})))
      .add_hex(number("remote-qpn", "The peer's QP number", kMask24), qp.remote_qp);
  list_status(list, qp.status, qp.is_uroce);
  list.when(!connects).add_hex(number("qkey", "The Q_Key of a UD QP"), qp.qkey);
  list.when(connects && qp.peer).add(number("mtu", "The path MTU"), mtu_bytes(attr.path_mtu));
  list.when(connects && qp.remote)
      .add_hex(number("remote-address", "The address of the peer's MR", UINT64_MAX), remote.address)
      .add_hex(number("remote-rkey", "The key of the peer's MR"), remote.rkey);
  list.when(connects && qp.type != IBV_QPT_UC)
      .add(number("timeout", "ACK timeout of 4.096 us * 2^N"), attr.timeout)
      .add(number("retry", "Retries before it fails"), attr.retry_cnt)
      .add(number("rnr-retry", "Retries after RNR NAKs"), attr.rnr_retry)
      .add(number("rnr-timer", "The timer code in its RNR NAKs"), attr.min_rnr_timer)
      .add(number("reads", "READs and atomics that it may have in flight"), attr.max_rd_atomic)
      .add(number("remote-reads", "READs and atomics that the peer may have in flight"),
           attr.max_dest_rd_atomic);
  return list;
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
  return list_completion(wc, node.device.is_uroce()).record();
}

Parameters CompletionQueue::completion_conditions() {
  return list_completion({}, false).conditions();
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
  QpFacts facts{.number = qp->qp_num,
                .type = qp->qp_type,
                .attr = query(),
                .is_uroce = node.device.is_uroce(),
                .qkey = qkey,
                .peer = peer,
                .remote_qp = remote_qp,
                .remote = remote};
  if (facts.is_uroce) {
    must(uroce_query_qp_status(qp.get(), &facts.status), "query a QP");
  } else {
    facts.status.next_psn = facts.attr.sq_psn;
    facts.status.expected_psn = facts.attr.rq_psn;
  }
  return list_qp(facts).record();
}

Parameters QueuePair::conditions() { return list_qp({}).conditions(); }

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
