// Connecting QPs, and synchronising with the other end's script.
#include <unistd.h>

#include "app/testpmd/prompt/commands/commands.h"

namespace uroce::testpmd::prompt {
namespace {

constexpr uint16_t kUsualCmPort = 7471;

void make_ready(QueuePair& pair) {
  if (pair.query().qp_state == IBV_QPS_RESET) pair.initialise();
  const ibv_qp_state state = pair.query().qp_state;
  if (state == IBV_QPS_INIT || pair.qp->qp_type == IBV_QPT_UD) return;
  refuse(EISCONN, "qp ", quote(pair.name), " is in ", name_of(kQpStates, state),
         ": first give 'modify qp ", pair.name, " state reset'");
}

void connect_by_hand(Session& session, const Call& call, QueuePair& pair) {
  const IpAddress peer = session.destination(call);
  ibv_qp_attr attr = usual_attributes(session.here(), call);
  attr.ah_attr = session.here().device.path_to(peer);
  apply_attributes(call, attr);
  const ibv_qp_type type = pair.qp->qp_type;
  if (type == IBV_QPT_UD) {
    pair.peer = peer;
    pair.remote_qp = attr.dest_qp_num;
    return;
  }
  attr.qp_state = IBV_QPS_RTR;
  pair.modify(attr, required_mask(type, attr.qp_state));
  if (call.has("remote-rkey")) {
    pair.remote = {call.number("remote-address"),
                   static_cast<uint32_t>(call.number("remote-rkey"))};
  }
  if (type == IBV_QPT_XRC_RECV) return;
  attr.qp_state = IBV_QPS_RTS;
  pair.modify(attr, required_mask(type, attr.qp_state));
}

ConnectParameters connect_parameters(Session& session, const Call& call, const QueuePair& pair) {
  const Node& node = session.here();
  const ibv_qp_type type = pair.qp->qp_type;
  if (type == IBV_QPT_UD || (type != IBV_QPT_RC && !node.device.is_uroce())) {
    refuse(EINVAL, "connect a QP of this type by hand, with remote-qpn");
  }
  ibv_qp_attr attr = usual_attributes(node, call);
  apply_attributes(call, attr);
  const std::shared_ptr<Region> region = node.region(call.text("mr"));
  return {attr.timeout,       attr.retry_cnt,     attr.rnr_retry,
          attr.min_rnr_timer, attr.max_rd_atomic, region ? offer_of(*region) : ""};
}

/// The other end's script may be behind ours, so it tries again while nobody is there.
void call_until_answered(Session& session, std::unique_ptr<CmConnection>& link, Interval timeout,
                         const std::function<std::unique_ptr<CmConnection>()>& connect) {
  constexpr auto kPause = std::chrono::milliseconds(10);
  const Instant deadline = Clock::now() + timeout;
  session.wait_until([&] { return session.here().device.link_is_up(); }, timeout);
  for (;;) {
    link = connect();
    if (!session.wait_until([&] { return link->outcome.has_value(); }, deadline - Clock::now()))
      return;
    const bool early =
        link->outcome == RDMA_CM_EVENT_ADDR_ERROR ||
        (link->outcome == RDMA_CM_EVENT_REJECTED && link->status == Connector::kNobodyListens);
    if (!early || Clock::now() + 2 * kPause > deadline) return;
    session.wait_until([] { return false; }, kPause);
  }
}

std::string why_not(const CmConnection& link) {
  if (!link.failure.empty()) return link.failure;
  if (!link.outcome) return "no answer came in time";
  if (link.outcome != RDMA_CM_EVENT_REJECTED) {
    return name_of(kEventTypes, kFirstCmEvent + *link.outcome);
  }
  if (link.status == Connector::kNobodyListens) return "nobody listens there";
  if (link.status == Connector::kStale)
    return "the QP's last connection is too recent: use a new QP";
  return text("it was rejected with reason ", name_of(kRejectReasons, link.status));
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

  ConnectParameters parameters = connect_parameters(session, call, *pair);
  parameters.awaited = !call.has("no-wait");
  const IpAddress peer = session.destination(call);
  const auto port = static_cast<uint16_t>(call.number("port", kUsualCmPort));
  const auto connect = [&] {
    return session.here().connector().connect(peer, port, pair.get(), parameters);
  };
  if (!parameters.awaited) {
    pair->link = connect();
    return;
  }
  std::unique_ptr<CmConnection> link;
  call_until_answered(session, link, session.timeout(call), connect);
  if (link->outcome != RDMA_CM_EVENT_ESTABLISHED && link->outcome != RDMA_CM_EVENT_DISCONNECTED) {
    refuse(ECONNREFUSED, "cannot connect to ", peer, " port ", port, ": ", why_not(*link));
  }
  pair->link = std::move(link);
}

void accept_qp(Session& session, const Call& call) {
  const auto pair = qp_of(session, call);
  make_ready(*pair);
  session.here().connector().accept(pair, call.number("port", kUsualCmPort),
                                    connect_parameters(session, call, *pair));
}

void disconnect_qp(Session& session, const Call& call) {
  const auto pair = qp_of(session, call);
  if (!pair->link) refuse(ENOTCONN, "qp ", quote(pair->name), " was not connected by the CM");
  session.here().connector().disconnect(*pair);
}

using SyncKind = Connector::SyncKind;

SyncKind sync_with_tester(Session& session, const Call& call, SyncKind ours) {
  std::optional<SyncKind> theirs;
  const auto came = [&] {
    return (theirs = session.here().connector().answer_sync(ours)).has_value();
  };
  if (!session.wait_until(came, session.timeout(call)))
    fail_expectation(call, "the tester did not reach its sync");
  return *theirs;
}

SyncKind sync_with_peer(Session& session, const Call& call, SyncKind ours) {
  const IpAddress peer = session.destination(call);
  const ConnectParameters parameters{
      .private_data =
          static_cast<char>(ours) + text(getpid(), ":", Clock::now().time_since_epoch().count())};
  std::unique_ptr<CmConnection> link;
  call_until_answered(session, link, session.timeout(call), [&] {
    return session.here().connector().connect(peer, Connector::kSyncPort, nullptr, parameters);
  });
  if (link->outcome != RDMA_CM_EVENT_REJECTED || link->status != Connector::kRefused) {
    fail_expectation(call, "the peer did not reach its sync: " + why_not(*link));
  }
  return static_cast<SyncKind>(link->peer_data[0]);
}

void synchronise(Session& session, const Call& call) {
  if (session.nodes().size() > 1) return;
  const SyncKind ours = call.has("afresh") ? SyncKind::kAfresh : SyncKind::kPlain;
  const auto meet = session.here().side() == Side::kPeer ? sync_with_tester : sync_with_peer;
  if (meet(session, call, ours) != ours)
    fail_expectation(call, "the other end failed this check, and has moved on to the next");
}

}  // namespace

Commands connection_commands() {
  const Parameter qp = qp_operand();
  const Parameters by_cm{
      number("port", "The CM port (7471)", UINT16_MAX),
      named("mr", "MR", "The MR whose address and key the peer is sent (the newest)")};
  const Parameters connecting{
      to_option(), within_option(), flag("no-wait", "Return at once; an event reports the outcome"),
      number("remote-rkey", "By hand: the R_Key of the peer's MR"),
      number("remote-address", "By hand: the address of the peer's MR (0)", UINT64_MAX)};
  return {
      Command("connect qp", {qp}, by_cm + connecting + attribute_options("timeout", "priority"),
              "Move a QP to RTS through the CM, or by hand with remote-qpn", connect_qp),
      Command("accept qp", {qp}, by_cm + attribute_options("timeout", "reads"),
              "Give a QP to the next CM request; returns at once", accept_qp),
      Command("disconnect qp", {qp}, {}, "End a QP's CM connection", disconnect_qp),
      Command(
          "sync", {},
          {flag("afresh", "Start a new check, and make the other end skip to its 'sync afresh'"),
           within_option()},
          "Wait until the other process reaches its sync", synchronise),
  };
}

}  // namespace uroce::testpmd::prompt
