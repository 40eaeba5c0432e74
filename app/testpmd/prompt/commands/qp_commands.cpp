// Creating and modifying QPs.
#include "app/testpmd/prompt/commands/commands.h"

namespace uroce::testpmd::prompt {
namespace {

constexpr uint32_t kUsualQueueDepth = 256;

void give_queues(QueuePair& pair, const Call& call, ibv_qp_init_attr_ex& init) {
  Node& node = pair.node;
  if (init.qp_type == IBV_QPT_XRC_RECV) {
    init.comp_mask = IBV_QP_INIT_ATTR_XRCD;
    init.xrcd = node.xrc_domain();
    return;
  }
  const auto depth = static_cast<uint32_t>(call.number("depth", kUsualQueueDepth));
  init.cap = {depth, depth, 1, 1, static_cast<uint32_t>(call.number("inline", 64))};
  pair.send_cq = call.has("cq") ? node.get<CompletionQueue>(call.text("cq"))
                                : std::make_shared<CompletionQueue>(node, pair.name, 2 * depth + 1);
  pair.receive_cq =
      call.has("recv-cq") ? node.get<CompletionQueue>(call.text("recv-cq")) : pair.send_cq;
  if (call.has("srq")) pair.srq = node.get<SharedQueue>(call.text("srq"));
  init.send_cq = pair.send_cq->cq.get();
  init.recv_cq = pair.receive_cq->cq.get();
  init.srq = pair.srq ? pair.srq->srq.get() : nullptr;
  init.comp_mask = IBV_QP_INIT_ATTR_PD;
  init.pd = node.device.pd();
}

// Only the ibv_wr_* calls can post ATOMIC WRITE and FLUSH, and not every device has them.
ibv_qp* create_with_most_operations(QueuePair& pair, const Call& call, ibv_qp_init_attr_ex init) {
  Node& node = pair.node;
  const auto create = [&](ibv_qp_init_attr_ex attr) {
    if (!call.has("qpn")) return node.verbs.create_qp(node.device.context(), &attr);
    return uroce_create_qp_numbered(node.device.uroce(), &attr, call.number("qpn"));
  };
  if (init.qp_type == IBV_QPT_RC || init.qp_type == IBV_QPT_XRC_SEND) {
    ibv_qp_init_attr_ex extended = init;
    extended.comp_mask |= IBV_QP_INIT_ATTR_SEND_OPS_FLAGS;
    extended.send_ops_flags = IBV_QP_EX_WITH_ATOMIC_WRITE;
    if (node.device.is_uroce()) extended.send_ops_flags |= UROCE_QP_EX_WITH_FLUSH;
    if (ibv_qp* qp = create(extended)) {
      pair.operations = extended.send_ops_flags;
      return qp;
    }
  }
  return node.verbs.check(create(init), "create a QP");
}

void create_qp(Session& session, const Call& call) {
  Node& node = session.here();
  const auto pair = std::make_shared<QueuePair>(node, node.new_name(call.text("name")));
  ibv_qp_init_attr_ex init{.qp_context = static_cast<Object*>(pair.get()),
                           .qp_type = static_cast<ibv_qp_type>(call.number("type", IBV_QPT_RC))};
  give_queues(*pair, call, init);
  pair->qp = {create_with_most_operations(*pair, call, init), node.verbs.destroy_qp};
  const uint32_t reliable = IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC |
                            (node.device.is_uroce() ? UROCE_ACCESS_FLUSH_GLOBAL : 0);
  pair->access =
      call.bits("access", IBV_ACCESS_REMOTE_WRITE | (init.qp_type == IBV_QPT_UC ? 0 : reliable));
  pair->qkey = call.number("qkey", kDefaultQkey);
  pair->initialise();
  node.add(pair);
  const Record record = Record().add_hex("qpn", pair->qp->qp_num);
  session.show(record, text("qp ", pair->name, ": ", record.as_line(), "\n"));
}

void modify_qp(Session& session, const Call& call) {
  const auto pair = qp_of(session, call);
  ibv_qp_attr attr{.qkey = pair->qkey, .qp_access_flags = pair->access, .port_num = 1};
  const bool new_path = call.has("to") || call.has("traffic-class") || call.has("priority");
  if (new_path) attr.ah_attr = session.here().device.path_to(session.destination(call));
  int mask = apply_attributes(call, attr) | (new_path ? IBV_QP_AV : 0);
  if (call.has("state") && attr.qp_state == IBV_QPS_INIT)
    mask |= required_mask(pair->qp->qp_type, IBV_QPS_INIT);
  if (call.has("state") && attr.qp_state == IBV_QPS_SQD) {
    attr.en_sqd_async_notify = 1;
    mask |= IBV_QP_EN_SQD_ASYNC_NOTIFY;
  }
  pair->modify(attr, mask);
}

void attach_qp(Session& session, const Call& call) {
  const Provider& verbs = session.here().verbs;
  const auto pair = qp_of(session, call);
  const ibv_gid group = gid_of(parse_ip(call.text("group")));
  const bool attaches = call.command->name.starts_with("attach");
  const auto change = attaches ? verbs.attach_mcast.pointer : verbs.detach_mcast.pointer;
  verbs.check(change(pair->qp.get(), &group, 0), call.command->name);
  std::erase_if(pair->groups, [&](ibv_gid old) { return address_of(old) == address_of(group); });
  if (attaches) pair->groups.push_back(group);
}

void expect_qp(Session& session, const Call& call) {
  const auto pair = qp_of(session, call);
  expect_record(session, call, [&] { return pair->record(); });
}

}  // namespace

Commands qp_commands() {
  const Parameter qp = qp_operand();
  const Parameters creating{choice("type", kQpTypes, "The transport (rc)"),
                            named("cq", "CQ", "The CQ (a new one for this QP)"),
                            named("recv-cq", "CQ", "The CQ for receives (as cq)"),
                            named("srq", "SRQ", "Take receives from this SRQ"),
                            number("depth", "Entries in each work queue (256)", UINT16_MAX),
                            number("inline", "The most bytes posted inline (64)", UINT16_MAX),
                            number("qpn", "Use this QP number", kMask24)};
  const Parameter group = value("group", Kind::kAddress);
  return {
      Command("create qp", {value("name", Kind::kName)},
              creating + attribute_options("qkey", "access"),
              "Create a QP in INIT, or a UD QP in RTS", create_qp),
      Command("modify qp", {qp}, Parameters{to_option()} + attribute_options("timeout", "state"),
              "Call ibv_modify_qp with just these attributes", modify_qp),
      Command("attach qp", {qp, group}, {}, "Attach a UD QP to a multicast group", attach_qp),
      Command("detach qp", {qp, group}, {}, "Detach a UD QP from a multicast group", attach_qp),
      Command("expect qp", {qp}, QueuePair::conditions() + Parameters{within_option()},
              "Wait until a QP meets the conditions", expect_qp),
  };
}

}  // namespace uroce::testpmd::prompt
