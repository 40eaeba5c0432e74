// Creating, modifying and connecting QPs, and meeting the other end's script.
#include <unistd.h>

#include "app/testpmd/prompt/commands.h"
#include "app/testpmd/prompt/names.h"

namespace uroce::testpmd::prompt {
namespace {

constexpr uint16_t kUsualCmPort = 7471;
constexpr uint32_t kUsualQkey = 0x11111111;
constexpr uint32_t kUsualQueueDepth = 256;
constexpr int kUsualReads = 16;
constexpr int kReceivingMask =
    IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN;

struct Attribute {
  Parameter parameter;
  int mask;
  void (*set)(ibv_qp_attr&, uint64_t);
};

template <auto kField>
void assign(ibv_qp_attr& attr, uint64_t number) {
  attr.*kField = static_cast<std::remove_reference_t<decltype(attr.*kField)>>(number);
}

const std::vector<Attribute>& attributes() {
  using A = ibv_qp_attr;
  static const std::vector<Attribute> all{
      {number("timeout", "Resend after 4.096 us * 2^N (14)", 31), IBV_QP_TIMEOUT,
       assign<&A::timeout>},
      {number("retry", "Resends before giving up (7)", 7), IBV_QP_RETRY_CNT, assign<&A::retry_cnt>},
      {number("rnr-retry", "The same after RNR NAKs; 7 is for ever (7)", 7), IBV_QP_RNR_RETRY,
       assign<&A::rnr_retry>},
      {number("rnr-timer", "The code in our RNR NAKs (12)", 31), IBV_QP_MIN_RNR_TIMER,
       assign<&A::min_rnr_timer>},
      {number("reads", "Our READs and atomics in flight (16)", UINT8_MAX), IBV_QP_MAX_QP_RD_ATOMIC,
       assign<&A::max_rd_atomic>},
      {number("remote-reads", "The peer's (as ours)", UINT8_MAX), IBV_QP_MAX_DEST_RD_ATOMIC,
       assign<&A::max_dest_rd_atomic>},
      {number("remote-qpn", "The peer's QP number", k24Bits), IBV_QP_DEST_QPN,
       assign<&A::dest_qp_num>},
      {number("psn", "The first PSN that we send (0)", k24Bits), IBV_QP_SQ_PSN, assign<&A::sq_psn>},
      {number("remote-psn", "The first that the peer sends (0)", k24Bits), IBV_QP_RQ_PSN,
       assign<&A::rq_psn>},
      {choice("mtu", path_mtus(), "The path MTU (the port's)"), IBV_QP_PATH_MTU,
       assign<&A::path_mtu>},
      {number("traffic-class", "The DSCP and ECN byte (0)", UINT8_MAX), IBV_QP_AV,
       [](A& attr, uint64_t n) { attr.ah_attr.grh.traffic_class = n; }},
      {number("priority", "In the VLAN tag (0)", 7), IBV_QP_AV,
       [](A& attr, uint64_t n) { attr.ah_attr.sl = n; }},
      {number("pkey-index", "In the P_Key table (0)", UINT16_MAX), IBV_QP_PKEY_INDEX,
       assign<&A::pkey_index>},
      {number("qkey", "For UD (0x11111111)"), IBV_QP_QKEY, assign<&A::qkey>},
      {listed(choice("access", access_rights(), "A list of the peer's rights")),
       IBV_QP_ACCESS_FLAGS, assign<&A::qp_access_flags>},
      {choice("state", qp_states(), "The state to move to"), IBV_QP_STATE, assign<&A::qp_state>},
  };
  return all;
}

/// The attributes from the one called `first` to the one called `last`.
Parameters attribute_options(std::string_view first, std::string_view last) {
  Parameters options;
  for (const Attribute& attribute : attributes()) {
    if (!options.empty() || attribute.parameter.name == first)
      options.push_back(attribute.parameter);
    if (attribute.parameter.name == last) break;
  }
  return options;
}

/// Returns the mask of those that the call gives.
int apply_attributes(const Call& call, ibv_qp_attr& attr) {
  int mask = 0;
  for (const Attribute& attribute : attributes()) {
    if (!call.has(attribute.parameter.name)) continue;
    attribute.set(attr, call.bits(attribute.parameter.name, 0));
    mask |= attribute.mask;
  }
  return mask;
}

ibv_qp_attr usual_attributes(const Station& station, const Call& call) {
  const ibv_device_attr device = station.query_device();
  const auto reads = static_cast<uint8_t>(call.number(
      "reads", std::min({kUsualReads, device.max_qp_rd_atom, device.max_qp_init_rd_atom})));
  return {.path_mtu = station.query_port().active_mtu,
          .max_rd_atomic = reads,
          .max_dest_rd_atomic = reads,
          .min_rnr_timer = 12,
          .port_num = 1,
          .timeout = 14,
          .retry_cnt = 7,
          .rnr_retry = 7};
}

void give_queues(QueuePair& pair, const Call& call, ibv_qp_init_attr_ex& init) {
  Station& station = pair.station;
  if (init.qp_type == IBV_QPT_XRC_RECV) {
    init.comp_mask = IBV_QP_INIT_ATTR_XRCD;
    init.xrcd = station.xrc_domain();
    return;
  }
  const auto depth = static_cast<uint32_t>(call.number("depth", kUsualQueueDepth));
  init.cap = {depth, depth, 1, 1, static_cast<uint32_t>(call.number("inline", 64))};
  pair.send_cq = call.has("cq")
                     ? station.get<CompletionQueue>(call.text("cq"))
                     : std::make_shared<CompletionQueue>(station, pair.name, 2 * depth + 1);
  pair.receive_cq =
      call.has("recv-cq") ? station.get<CompletionQueue>(call.text("recv-cq")) : pair.send_cq;
  if (call.has("srq")) pair.srq = station.get<SharedQueue>(call.text("srq"));
  init.send_cq = pair.send_cq->cq.get();
  init.recv_cq = pair.receive_cq->cq.get();
  init.srq = pair.srq ? pair.srq->srq.get() : nullptr;
  init.comp_mask = IBV_QP_INIT_ATTR_PD;
  init.pd = station.pd();
}

// Only the ibv_wr_* calls can post these two, and not every device has them.
ibv_qp* create_with_most_operations(QueuePair& pair, const Call& call, ibv_qp_init_attr_ex init) {
  Station& station = pair.station;
  const auto create = [&](ibv_qp_init_attr_ex attr) {
    if (!call.has("qpn")) return station.verbs.create_qp(station.context(), &attr);
    return uroce_create_qp_numbered(station.device().context(), &attr, call.number("qpn"));
  };
  if (init.qp_type == IBV_QPT_RC || init.qp_type == IBV_QPT_XRC_SEND) {
    ibv_qp_init_attr_ex extended = init;
    extended.comp_mask |= IBV_QP_INIT_ATTR_SEND_OPS_FLAGS;
    extended.send_ops_flags = IBV_QP_EX_WITH_ATOMIC_WRITE;
    if (station.is_uroce()) extended.send_ops_flags |= UROCE_QP_EX_WITH_FLUSH;
    if (ibv_qp* qp = create(extended)) {
      pair.operations = extended.send_ops_flags;
      return qp;
    }
  }
  return station.verbs.check(create(init), "create a QP");
}

void create_qp(Session& session, const Call& call) {
  Station& station = session.here();
  const auto pair = std::make_shared<QueuePair>(station, station.new_name(call.text("name")));
  ibv_qp_init_attr_ex init{.qp_context = static_cast<Object*>(pair.get()),
                           .qp_type = static_cast<ibv_qp_type>(call.number("type", IBV_QPT_RC))};
  give_queues(*pair, call, init);
  pair->qp = {create_with_most_operations(*pair, call, init), station.verbs.destroy_qp};
  const uint32_t reliable = IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC |
                            (station.is_uroce() ? UROCE_ACCESS_FLUSH_GLOBAL : 0);
  pair->access =
      call.bits("access", IBV_ACCESS_REMOTE_WRITE | (init.qp_type == IBV_QPT_UC ? 0 : reliable));
  pair->qkey = call.number("qkey", kUsualQkey);
  pair->initialise();
  station.add(pair);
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

void make_ready(QueuePair& pair) {
  if (pair.query().qp_state == IBV_QPS_RESET) pair.initialise();
  const ibv_qp_state state = pair.query().qp_state;
  if (state == IBV_QPS_INIT || pair.qp->qp_type == IBV_QPT_UD) return;
  refuse(EISCONN, "qp ", quote(pair.name), " is in ", name_of(qp_states(), state),
         ": first give 'modify qp ", pair.name, " state reset'");
}

void connect_by_hand(Session& session, const Call& call, QueuePair& pair) {
  const Address peer = session.destination(call);
  ibv_qp_attr attr = usual_attributes(session.here(), call);
  attr.ah_attr = session.here().path_to(peer);
  apply_attributes(call, attr);
  const ibv_qp_type type = pair.qp->qp_type;
  if (type == IBV_QPT_UD) {
    pair.peer = peer;
    pair.remote_qp = attr.dest_qp_num;
    return;
  }
  const bool reliable = type != IBV_QPT_UC;
  const bool responds = reliable && type != IBV_QPT_XRC_SEND;
  attr.qp_state = IBV_QPS_RTR;
  pair.modify(attr,
              kReceivingMask | (responds ? IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER : 0));
  if (call.has("remote-rkey")) {
    pair.remote = {call.number("remote-address"),
                   static_cast<uint32_t>(call.number("remote-rkey"))};
  }
  if (type == IBV_QPT_XRC_RECV) return;
  constexpr int kRetries =
      IBV_QP_MAX_QP_RD_ATOMIC | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY;
  attr.qp_state = IBV_QPS_RTS;
  pair.modify(attr, IBV_QP_STATE | IBV_QP_SQ_PSN | (reliable ? kRetries : 0));
}

Terms terms_of(Session& session, const Call& call, const QueuePair& pair) {
  const Station& station = session.here();
  const ibv_qp_type type = pair.qp->qp_type;
  if (type == IBV_QPT_UD || (type != IBV_QPT_RC && !station.is_uroce())) {
    refuse(EINVAL, "connect a QP of this type by hand, with remote-qpn");
  }
  ibv_qp_attr attr = usual_attributes(station, call);
  apply_attributes(call, attr);
  const std::shared_ptr<Region> region = station.region(call.text("mr"));
  return {attr.timeout,       attr.retry_cnt,     attr.rnr_retry,
          attr.min_rnr_timer, attr.max_rd_atomic, region ? offer_of(*region) : ""};
}

/// The other end's script may be behind ours, so it tries again while nobody is there.
void call_until_answered(Session& session, std::unique_ptr<CmLink>& link, Interval patience,
                         const std::function<std::unique_ptr<CmLink>()>& dial) {
  constexpr auto kPause = std::chrono::milliseconds(10);
  const Instant deadline = Clock::now() + patience;
  session.wait_until([&] { return session.here().query_port().state == IBV_PORT_ACTIVE; },
                     patience);
  for (;;) {
    link = dial();
    if (!session.wait_until([&] { return link->outcome.has_value(); }, deadline - Clock::now()))
      return;
    const bool early =
        link->outcome == RDMA_CM_EVENT_ADDR_ERROR ||
        (link->outcome == RDMA_CM_EVENT_REJECTED && link->status == Connector::kNobodyListens);
    if (!early || Clock::now() + 2 * kPause > deadline) return;
    session.wait_until([] { return false; }, kPause);
  }
}

std::string why_not(const CmLink& link) {
  if (!link.failure.empty()) return link.failure;
  if (!link.outcome) return "no answer came in time";
  if (link.outcome != RDMA_CM_EVENT_REJECTED) {
    return name_of(event_types(), kFirstCmEvent + *link.outcome);
  }
  if (link.status == Connector::kNobodyListens) return "nobody listens there";
  if (link.status == Connector::kStale)
    return "the QP's last connection is too recent: use a new QP";
  return text("it was rejected with reason ", link.status);
}

void connect_qp(Session& session, const Call& call) {
  const auto pair = qp_of(session, call);
  const bool by_hand = call.has("remote-qpn");
  for (const std::string& name :
       by_hand ? Words{"port", "mr", "no-wait"}
               : Words{"psn", "remote-psn", "mtu", "remote-reads", "traffic-class", "priority",
                       "remote-rkey", "remote-address"}) {
    if (!call.has(name)) continue;
    refuse(EINVAL, quote(name),
           by_hand ? " is for the connection manager: leave out remote-qpn"
                   : " is for a connection by hand: give remote-qpn too");
  }
  make_ready(*pair);
  if (by_hand) return connect_by_hand(session, call, *pair);

  Terms terms = terms_of(session, call, *pair);
  terms.awaited = !call.has("no-wait");
  const Address peer = session.destination(call);
  const auto port = static_cast<uint16_t>(call.number("port", kUsualCmPort));
  const auto dial = [&] { return session.here().connector().dial(peer, port, pair.get(), terms); };
  if (!terms.awaited) {
    pair->link = dial();
    return;
  }
  std::unique_ptr<CmLink> link;
  call_until_answered(session, link, session.patience(call), dial);
  if (link->outcome != RDMA_CM_EVENT_ESTABLISHED && link->outcome != RDMA_CM_EVENT_DISCONNECTED) {
    refuse(ECONNREFUSED, "cannot connect to ", peer.str(), " port ", port, ": ", why_not(*link));
  }
  pair->link = std::move(link);
}

void accept_qp(Session& session, const Call& call) {
  const auto pair = qp_of(session, call);
  make_ready(*pair);
  session.here().connector().accept(pair, call.number("port", kUsualCmPort),
                                    terms_of(session, call, *pair));
}

void disconnect_qp(Session& session, const Call& call) {
  const auto pair = qp_of(session, call);
  if (!pair->link) refuse(ENOTCONN, "qp ", quote(pair->name), " was not connected by the CM");
  session.here().connector().disconnect(*pair);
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

using Meeting = Connector::Meeting;

Meeting meet_tester(Session& session, const Call& call, Meeting ours) {
  std::optional<Meeting> theirs;
  const auto came = [&] {
    return (theirs = session.here().connector().answer_sync(ours)).has_value();
  };
  if (!session.wait_until(came, session.patience(call)))
    fail_expectation(call, "the tester did not come");
  return *theirs;
}

Meeting meet_peer(Session& session, const Call& call, Meeting ours) {
  const Address peer = session.destination(call);
  const Terms terms{.private_data = static_cast<char>(ours) +
                                    text(getpid(), ":", Clock::now().time_since_epoch().count())};
  std::unique_ptr<CmLink> link;
  call_until_answered(session, link, session.patience(call), [&] {
    return session.here().connector().dial(peer, Connector::kSyncPort, nullptr, terms);
  });
  if (link->outcome != RDMA_CM_EVENT_REJECTED || link->status != Connector::kRefused) {
    fail_expectation(call, "the peer did not come: " + why_not(*link));
  }
  return static_cast<Meeting>(link->peer_data[0]);
}

void synchronise(Session& session, const Call& call) {
  if (session.stations().size() > 1) return;
  const Meeting ours = call.has("afresh") ? Meeting::kAfresh : Meeting::kPlain;
  const auto meet = session.here().side() == Side::kPeer ? meet_tester : meet_peer;
  if (meet(session, call, ours) != ours) fail_expectation(call, "the other end has given up");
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
  const Parameters by_cm{number("port", "The CM's port (7471)", UINT16_MAX),
                         named("mr", "MR", "The region to tell the peer of (the newest)")};
  const Parameters creating{choice("type", qp_types(), "RC unless given"),
                            named("cq", "CQ", "For completions (one of its own)"),
                            named("recv-cq", "CQ", "For those of receives (the same)"),
                            named("srq", "SRQ", "Where it takes receives from"),
                            number("depth", "Of each queue (256)", UINT16_MAX),
                            number("inline", "The most bytes posted inline (64)", UINT16_MAX),
                            number("qpn", "A number of your choice", k24Bits)};
  const Parameters connecting{to_option(), within_option(),
                              flag("no-wait", "Leave the outcome to an event"),
                              number("remote-rkey", "The key of the peer's region"),
                              number("remote-address", "Its address (0)", UINT64_MAX)};
  const Parameter group = value("group", Kind::kAddress);
  return {
      {"create qp",
       {value("name", Kind::kName)},
       creating + attribute_options("qkey", "access"),
       "A queue pair in INIT, or for UD in RTS",
       create_qp},
      {"connect qp",
       {qp},
       by_cm + connecting + attribute_options("timeout", "priority"),
       "To RTS through the CM, or by hand if given remote-qpn",
       connect_qp},
      {"accept qp",
       {qp},
       by_cm + attribute_options("timeout", "reads"),
       "Connect it to the next CM request; this does not wait",
       accept_qp},
      {"disconnect qp", {qp}, {}, "End its CM connection", disconnect_qp},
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
      {"sync",
       {},
       {flag("afresh", "Fail the other end's plain syncs until it starts afresh too"),
        within_option()},
       "Wait until the other end's script comes to its sync",
       synchronise},
  };
}

}  // namespace uroce::testpmd::prompt
