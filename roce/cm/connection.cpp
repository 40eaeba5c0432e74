// A connection's commands and changes of state. connection_messages.cpp has what the peer sends.
#include "roce/cm/connection.h"

#include <algorithm>

#include "roce/base/error.h"
#include "roce/wire/syndrome.h"

namespace uroce::cm {
namespace {

constexpr uint8_t kMaxRetryCount = 7;
/// How long our QPs may take to acknowledge, which the peer adds to its ACK timeout: 1 ms.
constexpr uint8_t kAckDelay = 8;
/// What an MRA asks for: 69 s, as Linux does.
constexpr uint8_t kServiceTimeout = 24;
/// A peer chooses its timeouts, but not for how long we remember it.
constexpr Duration kLongestLinger = std::chrono::minutes(5);

Transport transport_of(ibv_qp_type type) {
  if (type == IBV_QPT_XRC_SEND) return Transport::extended;
  return type == IBV_QPT_UC ? Transport::uc : Transport::rc;
}

}  // namespace

Connection::Connection(Host& host, ExchangeOwner& owner, const Path& path, ibv_qp_type qp_type)
    : Exchange(host, owner, path),
      agreement_{.qp_type = qp_type, .receive_psn = Psn(host.random.below(kMask24 + 1))} {}

Connection::~Connection() {
  stop_awaiting_rtu();
  release_remote_qp();
}

void Connection::send_request(const Service& service, const Terms& terms, const Options& options,
                              Time now) {
  const bool xrc = agreement_.qp_type == IBV_QPT_XRC_SEND;
  patience_ = Patience{}.overridden_by(options);
  peer_persistence_ = patience_.total();
  agreement_.local_qp = terms.qp;
  agreement_.responder_resources = xrc ? 0 : terms.responder_resources;
  agreement_.retry_count = std::min(terms.retry_count, kMaxRetryCount);
  Req request{.sender = id(),
              .service = service,
              .guid = host().guid(),
              .qp = terms.qp,
              .responder_resources = agreement_.responder_resources,
              .initiator_depth = terms.initiator_depth,
              .receiver_timeout = patience_.timeout,
              .sender_timeout = patience_.timeout,
              .max_retries = patience_.retries,
              .transport = transport_of(agreement_.qp_type),
              .extended_transport = xrc ? kExtendedTransportXrc : uint8_t{0},
              .flow_control = terms.flow_control,
              .srq = terms.srq,
              .psn = agreement_.receive_psn.value(),
              .retry_count = agreement_.retry_count,
              .rnr_retry_count = std::min(terms.rnr_retry_count, kMaxRetryCount),
              .mtu = static_cast<uint8_t>(path().mtu),
              .sender_gid = path().local,
              .receiver_gid = path().remote,
              .flow_label = path().flow_label,
              .traffic_class = path().traffic_class,
              .ack_timeout = path().ack_timeout};
  set_private_data(request.private_data, terms.private_data);
  transaction_ = host().random.next();
  ask({transaction_, request}, patience_, now);
  enter(State::req_sent);
}

void Connection::accept(const Terms& terms, const Options& options, Time now) {
  if (state_ == State::req_received) {
    patience_ = patience_.overridden_by(options);
    send_reply(terms, now);
  } else if (state_ == State::rep_received) {
    tell({transaction_, Rtu{id(), remote_id_}});
    enter_established(now);
  } else {
    refuse(EINVAL, "the id has nothing to accept: it has answered already, or the peer gave up");
  }
}

void Connection::send_reply(const Terms& terms, Time now) {
  const bool xrc = agreement_.qp_type == IBV_QPT_XRC_RECV;
  Rep reply{.sender = id(),
            .receiver = remote_id_,
            .qp = xrc ? QpNumber{} : terms.qp,
            .xrc_qp = xrc ? terms.qp : QpNumber{},
            .psn = agreement_.receive_psn.value(),
            .responder_resources = terms.responder_resources,
            .initiator_depth = std::min(terms.initiator_depth, agreement_.initiator_depth),
            .ack_delay = kAckDelay,
            .flow_control = terms.flow_control,
            .rnr_retry_count = std::min(terms.rnr_retry_count, kMaxRetryCount),
            .srq = terms.srq,
            .guid = host().guid()};
  set_private_data(reply.private_data, terms.private_data);
  agreement_.local_qp = terms.qp;
  agreement_.responder_resources = reply.responder_resources;
  agreement_.initiator_depth = reply.initiator_depth;
  host().awaiting_rtu[terms.qp] = id();
  ask({transaction_, reply}, patience_, now);
  enter(State::rep_sent);
}

void Connection::reject(RejectReason reason, Bytes private_data, Time now) {
  if (!is_handshaking()) {
    refuse(EINVAL, "the id has nothing to reject: its handshake is over");
  }
  send_reject(reason, private_data, now);
}

Subject Connection::rejectable() const {
  if (state_ == State::req_received) return Subject::request;
  return state_ == State::rep_received ? Subject::reply : Subject::other;
}

void Connection::send_reject(RejectReason reason, Bytes private_data, Time now) {
  Rej rej{.sender = id(), .receiver = remote_id_, .subject = rejectable(), .reason = reason};
  // Before the REP we lack the peer's id. It then finds us by our GUID, which only a timeout has.
  if (state_ == State::req_sent) rej.reason = RejectReason::timeout;
  if (rej.reason == RejectReason::timeout) {
    rej.info = host().guid();
    rej.info_length = sizeof(Guid);
  }
  set_private_data(rej.private_data, private_data);
  tell({transaction_, rej});
  host().last_farewell = now;
  enter_closed(now);
}

void Connection::ask_for_time(Subject subject) {
  ++host().counters.duplicate;
  // The peer now waits longer before it asks again, and a lost REJ must still be there for it.
  peer_persistence_ = kLongestLinger;
  host().send(path(), encode({transaction_, Mra{id(), remote_id_, subject, kServiceTimeout}}));
}

void Connection::disconnect(Time now) {
  disconnect_wanted_ = true;
  if (state_ == State::established) send_dreq(now);
  if (state_ == State::dreq_received) send_drep(now);
}

void Connection::send_dreq(Time now) {
  ask({host().random.next(), Dreq{id(), remote_id_, agreement_.remote_qp}}, patience_, now);
  enter(State::dreq_sent);
}

void Connection::send_drep(Time now) {
  host().send(path(), encode({transaction_, Drep{id(), remote_id_}}));
  host().last_farewell = now;
  enter_time_wait(now);
}

bool Connection::establish_by_data(Time now) {
  if (state_ != State::rep_sent) return false;
  settle();
  report({.type = EventType::established});
  enter_established(now);
  return true;
}

QpAttributes Connection::qp_attributes(ibv_qp_state state, const Options& options) const {
  const bool agreed = state_ != State::req_sent && state_ <= State::established;
  if (!agreed && state != IBV_QPS_INIT) return unconnected_qp_attributes(agreement_.qp_type, state);
  Path chosen = path();
  chosen.ack_timeout = options.ack_timeout.value_or(chosen.ack_timeout);
  return agreement_.qp_attributes(state, chosen);
}

void Connection::abandon(Time now) {
  if (is_handshaking()) {
    send_reject(RejectReason::application, {}, now);
  } else {
    disconnect(now);
  }
}

void Connection::give_up(int error, Time now) {
  if (state_ == State::dreq_sent) {
    enter_time_wait(now);
    report({.type = EventType::disconnected, .status = -error});
  } else {
    send_reject(RejectReason::timeout, {}, now);
    report({.type = EventType::unreachable, .status = -error});
  }
}

void Connection::finish() {
  if (state_ != State::time_wait) return;
  release_remote_qp();
  enter(State::closed);
  report({.type = EventType::timewait_exit});
}

// What abandon() would send. After a REQ none is needed: the REP finds no id, and is rejected.
std::optional<Message> Connection::last_words() const {
  if (state_ == State::req_sent || state_ >= State::time_wait) return {};
  if (state_ == State::dreq_received) return Message{transaction_, Drep{id(), remote_id_}};
  if (!is_handshaking()) return Message{transaction_, Dreq{id(), remote_id_, agreement_.remote_qp}};
  return Message{transaction_, Rej{id(), remote_id_, rejectable(), RejectReason::application}};
}

void Connection::enter(State state) {
  stop_awaiting_rtu();
  state_ = state;
  host().registry.set_last_words(id(), path(), last_words());
}

void Connection::enter_established(Time now) {
  enter(State::established);
  if (disconnect_wanted_) send_dreq(now);
}

void Connection::enter_time_wait(Time now) {
  // The QPs' packets are gone from the network after one ACK timeout. Zero means "never".
  const uint8_t timeout = path().ack_timeout != 0 ? path().ack_timeout : Path::kDefaultAckTimeout;
  settle();
  linger(std::min(wire::timeout_of(timeout), kLongestLinger), now);
  enter(State::time_wait);
}

void Connection::enter_closed(Time now) {
  release_remote_qp();
  linger(std::min(peer_persistence_, kLongestLinger), now);
  enter(State::closed);
}

void Connection::claim_remote_qp(const PeerName& name) {
  host().registry.claim(name, id());
  remote_qp_name_ = name;
}

void Connection::release_remote_qp() {
  if (remote_qp_name_) host().registry.release(*remote_qp_name_);
  remote_qp_name_.reset();
}

void Connection::stop_awaiting_rtu() {
  if (state_ != State::rep_sent) return;
  auto& awaiting = host().awaiting_rtu;
  const auto found = awaiting.find(agreement_.local_qp);
  if (found != awaiting.end() && found->second == id()) awaiting.erase(found);
}

}  // namespace uroce::cm
