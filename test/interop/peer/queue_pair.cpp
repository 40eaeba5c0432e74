// Orders on the QP.
#include <arpa/inet.h>

#include <algorithm>

#include "test/interop/peer/peer.h"

namespace uroce::interop {
namespace {

constexpr uint32_t kDepth = 256;
constexpr uint8_t kPort = 1;

ibv_gid gid_of(const Order& order, const char* key) {
  const auto bytes = from_hex(order.word(key));
  ibv_gid gid{};
  if (bytes.size() != sizeof gid) refuse(EINVAL, key, " is no GID");
  std::ranges::copy(bytes, std::begin(gid.raw));
  return gid;
}

uint8_t index_of(ibv_context* context, const ibv_gid& gid) {
  for (int index = 0; index <= UINT8_MAX; ++index) {
    ibv_gid entry{};
    if (VERB(query_gid)(context, kPort, index, &entry) == 0 &&
        std::ranges::equal(entry.raw, gid.raw))
      return index;
  }
  refuse(ENOENT, "the port has no GID ", to_hex(gid.raw));
}

ibv_ah_attr path_of(ibv_context* context, const Order& order) {
  return {.grh = {.dgid = gid_of(order, "to"),
                  .sgid_index = index_of(context, gid_of(order, "source")),
                  .hop_limit = 64,
                  .traffic_class = order.number<uint8_t>("traffic_class")},
          .is_global = 1,
          .port_num = kPort};
}

struct Masks {
  int init;
  int rtr;
  int rts;
};

Masks masks_of(ibv_qp_type type) {
  constexpr int kPath = IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN;
  if (type == IBV_QPT_UD) return {IBV_QP_QKEY, 0, 0};
  if (type == IBV_QPT_UC) return {IBV_QP_ACCESS_FLAGS, kPath, 0};
  return {IBV_QP_ACCESS_FLAGS, kPath | IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER,
          IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC};
}

}  // namespace

void Peer::create(Order& order) {
  cq_.reset(must(VERB(create_cq)(context_, 2 * kDepth, nullptr, nullptr, 0), "create_cq"));
  ibv_qp_init_attr attr{
      .send_cq = cq_.get(),
      .recv_cq = cq_.get(),
      .cap = {.max_send_wr = kDepth, .max_recv_wr = kDepth, .max_send_sge = 1, .max_recv_sge = 1},
      .qp_type = order.number<ibv_qp_type>("type"),
  };
  if (id_) {
    must(CM(create_qp)(id_.get(), pd_.get(), &attr), "creating the id's QP");
  } else {
    own_qp_.reset(must(VERB(create_qp)(pd_.get(), &attr), "create_qp"));
  }
  // An id's UD QP is in RTS already, and so cannot change engines.
  if (const auto engine = order.number("engine"); engine != 0) {
    must(stack::set_engine(qp(), engine), "choosing the engine");
  }
  order.answer("qpn", qp()->qp_num);
}

void Peer::connect(Order& order) {
  ibv_qp_attr attr{
      .path_mtu = order.number<ibv_mtu>("mtu_code"),
      .qkey = order.number("qkey"),
      .rq_psn = order.number("remote_psn"),
      .sq_psn = order.number("psn"),
      .dest_qp_num = order.number("remote_qpn"),
      .qp_access_flags = order.number("access"),
      .ah_attr = path_of(context_, order),
      .max_rd_atomic = order.number<uint8_t>("read_depth"),
      .max_dest_rd_atomic = order.number<uint8_t>("read_depth"),
      .min_rnr_timer = order.number<uint8_t>("rnr_timer"),
      .port_num = kPort,
      .timeout = order.number<uint8_t>("timeout"),
      .retry_cnt = 7,
      .rnr_retry = order.number<uint8_t>("rnr_retry"),
  };
  const auto move = [&](ibv_qp_state state, int mask) {
    attr.qp_state = state;
    must(VERB(modify_qp)(qp(), &attr, IBV_QP_STATE | mask), "modify_qp");
  };
  const Masks masks = masks_of(qp()->qp_type);
  move(IBV_QPS_INIT, IBV_QP_PKEY_INDEX | IBV_QP_PORT | masks.init);
  move(IBV_QPS_RTR, masks.rtr);
  move(IBV_QPS_RTS, IBV_QP_SQ_PSN | masks.rts);
}

void Peer::route(Order& order) {
  ibv_ah_attr path = path_of(context_, order);
  ah_.reset(must(VERB(create_ah)(pd_.get(), &path), "create_ah"));
}

void Peer::route_back(Order& order) {
  auto* header = reinterpret_cast<ibv_grh*>(range(order).data());
  ah_.reset(must(VERB(create_ah_from_wc)(pd_.get(), &last_completion_, header, kPort),
                 "create_ah_from_wc"));
}

void Peer::attach(Order& order) {
  const ibv_gid group = gid_of(order, "group");
  must(VERB(attach_mcast)(qp(), &group, 0), "attach_mcast");
  groups_.push_back(group);
}

void Peer::receive(Order& order) {
  ibv_sge sge = buffer(order);
  ibv_recv_wr request{.wr_id = order.number("offset"), .sg_list = &sge, .num_sge = 1};
  ibv_recv_wr* refused = nullptr;
  must(ibv_post_recv(qp(), &request, &refused), "post_recv");
}

void Peer::post(Order& order) {
  ibv_sge sge = buffer(order);
  ibv_send_wr request{
      .wr_id = order.number("offset"),
      .sg_list = &sge,
      .num_sge = sge.length > 0 ? 1 : 0,
      .opcode = order.number<ibv_wr_opcode>("opcode"),
      .send_flags = order.number("unsignalled") != 0 ? 0U : uint32_t{IBV_SEND_SIGNALED}};
  request.imm_data = htonl(order.number("immediate"));
  const auto remote = order.number<uint64_t>("remote");
  if (qp()->qp_type == IBV_QPT_UD) {
    request.wr.ud = {ah_.get(), order.number("qpn"), order.number("qkey")};
  } else if (order.find("operand") != nullptr) {
    request.wr.atomic = {remote, order.number<uint64_t>("operand"), order.number<uint64_t>("swap"),
                         order.number("rkey")};
  } else {
    request.wr.rdma = {remote, order.number("rkey")};
  }
  ibv_send_wr* refused = nullptr;
  must(ibv_post_send(qp(), &request, &refused), "post_send");
}

void Peer::wait(Order& order) {
  ibv_wc& done = last_completion_;
  if (!await(order, [&] { return ibv_poll_cq(qp()->send_cq, 1, &done) == 1; })) return;
  order.answer("offset", done.wr_id);
  order.answer("status", done.status);
  order.answer("opcode", done.opcode);
  order.answer("length", done.byte_len);
  order.answer("flags", done.wc_flags);
  order.answer("immediate", ntohl(done.imm_data));
  order.answer("source_qpn", done.src_qp);
}

void Peer::state(Order& order) {
  ibv_qp_attr attr{};
  ibv_qp_init_attr created{};
  must(VERB(query_qp)(qp(), &attr, IBV_QP_STATE, &created), "query_qp");
  order.answer("state", attr.qp_state);
}

void Peer::clear(Order& /*order*/) {
  for (const ibv_gid& group : groups_) must(VERB(detach_mcast)(qp(), &group, 0), "detach_mcast");
  groups_.clear();
  if (id_ && id_->qp) CM(destroy_qp)(id_.get());
  id_.reset();
  listener_.reset();
  own_qp_.reset();
  ah_.reset();
  cq_.reset();
  part_.reset();
}

ibv_qp* Peer::qp() const {
  ibv_qp* qp = id_ ? id_->qp : own_qp_.get();
  if (!qp) refuse(EINVAL, "there is no QP");
  return qp;
}

}  // namespace uroce::interop
