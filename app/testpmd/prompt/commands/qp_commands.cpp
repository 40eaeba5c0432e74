// Creating and modifying QPs.
#include "app/testpmd/prompt/commands/commands.h"
#include "app/testpmd/prompt/commands/qp_attributes.h"
#include "app/testpmd/prompt/node/names.h"

namespace uroce::testpmd::prompt {
namespace {

constexpr uint32_t kUsualQkey = 0x11111111;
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
  init.pd = node.pd();
}

// Only the ibv_wr_* calls can post these two, and not every device has them.
ibv_qp* create_with_most_operations(QueuePair& pair, const Call& call, ibv_qp_init_attr_ex init) {
  Node& node = pair.node;
  const auto create = [&](ibv_qp_init_attr_ex attr) {
    if (!call.has("qpn")) return node.verbs.create_qp(node.context(), &attr);
    return uroce_create_qp_numbered(node.device().context(), &attr, call.number("qpn"));
  };
  if (init.qp_type == IBV_QPT_RC || init.qp_type == IBV_QPT_XRC_SEND) {
    ibv_qp_init_attr_ex extended = init;
    extended.comp_mask |= IBV_QP_INIT_ATTR_SEND_OPS_FLAGS;
    extended.send_ops_flags = IBV_QP_EX_WITH_ATOMIC_WRITE;
    if (node.is_uroce()) extended.send_ops_flags |= UROCE_QP_EX_WITH_FLUSH;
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
                            (node.is_uroce() ? UROCE_ACCESS_FLUSH_GLOBAL : 0);
  pair->access =
      call.bits("access", IBV_ACCESS_REMOTE_WRITE | (init.qp_type == IBV_QPT_UC ? 0 : reliable));
  pair->qkey = call.number("qkey", kUsualQkey);
  pair->initialise();
  node.add(pair);
  print(text("qp ", pair->name, ": qpn ", hex(pair->qp->qp_num), "\n"));
}

void modify_qp(Session& session, const Call& call) {
  const auto pair = qp_of(session, call);
  ibv_qp_attr attr{.qkey = pair->qkey, .qp_access_flags = pair->access, .port_num = 1};
  const bool new_path = call.has("to") || call.has("traffic-class") || call.has("priority");
  if (new_path) attr.ah_attr = session.here().path_to(session.destination(call));
  int mask = apply_attributes(call, attr) | (new_path ? IBV_QP_AV : 0);
  if (call.has("state") && attr.qp_state == IBV_QPS_INIT) {
    mask |= IBV_QP_PKEY_INDEX | IBV_QP_PORT |
            (pair->qp->qp_type == IBV_QPT_UD ? IBV_QP_QKEY : IBV_QP_ACCESS_FLAGS);
  }
  if (call.has("state") && attr.qp_state == IBV_QPS_SQD) {
    attr.en_sqd_async_notify = 1;
    mask |= IBV_QP_EN_SQD_ASYNC_NOTIFY;
  }
  pair->modify(attr, mask);
}

void attach_qp(Session& session, const Call& call) {
  const Provider& verbs = session.here().verbs;
  const auto pair = qp_of(session, call);
  const Address group = Address::parse(call.text("group"));
  const bool attaches = call.command->name.starts_with("attach");
  verbs.check((attaches ? verbs.attach_mcast : verbs.detach_mcast)(pair->qp.get(), &group.gid(), 0),
              call.command->name);
  std::erase_if(pair->groups, [&](const Address& old) { return old.str() == group.str(); });
  if (attaches) pair->groups.push_back(group);
}

void expect_qp(Session& session, const Call& call) {
  const auto pair = qp_of(session, call);
  expect_record(session, call, [&] { return pair->record(); });
}

Parameters qp_conditions() {
  return conditions({choice("state", qp_states()), number("psn", "The next that it sends", k24Bits),
                     number("unacked-psn", "The oldest that lacks an answer", k24Bits),
                     number("remote-psn", "The next that it expects", k24Bits),
                     number("msn", "Messages received", k24Bits),
                     credit_count("Receives that the peer has promised"),
                     number("round-trip-ns", "Smoothed", UINT64_MAX),
                     value("waiting-for", Kind::kKeyword, "As 'show qp' has it")});
}

}  // namespace

Commands qp_commands() {
  const Parameter qp = qp_operand();
  const Parameters creating{choice("type", qp_types(), "RC unless given"),
                            named("cq", "CQ", "For completions (one of its own)"),
                            named("recv-cq", "CQ", "For those of receives (the same)"),
                            named("srq", "SRQ", "Where it takes receives from"),
                            number("depth", "Of each queue (256)", UINT16_MAX),
                            number("inline", "The most bytes posted inline (64)", UINT16_MAX),
                            number("qpn", "A number of your choice", k24Bits)};
  const Parameter group = value("group", Kind::kAddress);
  return {
      {"create qp",
       {value("name", Kind::kName)},
       creating + attribute_options("qkey", "access"),
       "A queue pair in INIT, or for UD in RTS",
       create_qp},
      {"modify qp",
       {qp},
       Parameters{to_option()} + attribute_options("timeout", "state"),
       "One ibv_modify_qp, with just what is given",
       modify_qp},
      {"attach qp", {qp, group}, {}, "To a multicast group", attach_qp},
      {"detach qp", {qp, group}, {}, "From one", attach_qp},
      {"expect qp",
       {qp},
       qp_conditions() + Parameters{within_option()},
       "Wait until it is so",
       expect_qp},
  };
}

}  // namespace uroce::testpmd::prompt
