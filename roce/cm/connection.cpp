// A connection's commands and state changes. connection_messages.cpp handles the peer's messages.
#include "roce/cm/connection.h"

#include <algorithm>

#include "roce/base/error.h"
#include "roce/wire/syndrome.h"

namespace uroce::cm {
namespace {

constexpr uint8_t kMaxRetryCount = 7;
/// The REP's target ACK delay, 1 ms. The peer adds it to its ACK timeout.
constexpr uint8_t kAckDelay = 8;
/// The service timeout in our MRAs: 69 s, as in Linux.
constexpr uint8_t kServiceTimeout = 24;
/// Caps how long an ended connection is kept, whatever timeouts the peer asked for.
constexpr Duration kLongestLinger = std::chrono::minutes(5);

Transport transport_of(ibv_qp_type type) {
  if (type == IBV_QPT_XRC_SEND) return Transport::extended;
  return type == IBV_QPT_UC ? Transport::uc : Transport::rc;
}

}  // namespace

Connection::Connection(Host& host, ExchangeOwner& owner, const Path& path, ibv_qp_type qp_type)
    : Exchange(host, owner, path),
      negotiated_{.qp_type = qp_type, .receive_psn = host.draw_psn()} {}

Connection::~Connection() {
  stop_awaiting_rtu();
  release_remote_qp();
}

void Connection::send_request(const Service& service, const ConnParams& params,
                              const Options& options, Time now) {
  const bool xrc = negotiated_.qp_type == IBV_QPT_XRC_SEND;
  retry_policy_ = RetryPolicy{}.overridden_by(options);
  peer_retry_time_ = retry_policy_.total();
  negotiated_.local_qp = params.qp;
  negotiated_.responder_resources = xrc ? 0 : params.responder_resources;
  negotiated_.retry_count = std::min(params.retry_count, kMaxRetryCount);
  Req request{.sender = id(),
              .service = service,
              .guid = host().guid(),
              .qp = params.qp,
              .responder_resources = negotiated_.responder_resources,
              .initiator_depth = params.initiator_depth,
              .receiver_timeout = retry_policy_.timeout,
              .sender_timeout = retry_policy_.timeout,
              .max_retries = retry_policy_.retries,
              .transport = transport_of(negotiated_.qp_type),
              .extended_transport = xrc ? kExtendedTransportXrc : uint8_t{0},
              .flow_control = params.flow_control,
              .srq = params.srq,
              .psn = negotiated_.receive_psn.value(),
              .retry_count = negotiated_.retry_count,
              .rnr_retry_count = std::min(params.rnr_retry_count, kMaxRetryCount),
              .mtu = static_cast<uint8_t>(path().mtu),
              .sender_gid = path().local,
              .receiver_gid = path().remote,
              .flow_label = path().flow_label,
              .traffic_class = path().traffic_class,
              .ack_timeout = path().ack_timeout};
  set_private_data(request.private_data, params.private_data);
  transaction_ = own_transaction();
  send_and_retry({transaction_, request}, retry_policy_, now);
  enter(State::req_sent);
}

void Connection::accept(const ConnParams& params, const Options& options, Time now) {
  if (state_ == State::req_received) {
    retry_policy_ = retry_policy_.overridden_by(options);
    send_reply(params, now);
  } else if (state_ == State::rep_received) {
    send_once({transaction_, Rtu{id(), remote_id_}});
    enter_established(now);
  } else {
    refuse(EINVAL, "the id has nothing to accept: it has answered already, or the peer gave up");
  }
}

void Connection::send_reply(const ConnParams& params, Time now) {
  const bool xrc = negotiated_.qp_type == IBV_QPT_XRC_RECV;
  Rep reply{.sender = id(),
            .receiver = remote_id_,
            .qp = xrc ? QpNumber{} : params.qp,
            .xrc_qp = xrc ? params.qp : QpNumber{},
            .psn = negotiated_.receive_psn.value(),
            .responder_resources = params.responder_resources,
            .initiator_depth = std::min(params.initiator_depth, negotiated_.initiator_depth),
            .ack_delay = kAckDelay,
            .flow_control = params.flow_control,
            .rnr_retry_count = std::min(params.rnr_retry_count, kMaxRetryCount),
            .srq = params.srq,
            .guid = host().guid()};
  set_private_data(reply.private_data, params.private_data);
  negotiated_.local_qp = params.qp;
  negotiated_.responder_resources = reply.responder_resources;
  negotiated_.initiator_depth = reply.initiator_depth;
  host().awaiting_rtu[params.qp] = id();
  send_and_retry({transaction_, reply}, retry_policy_, now);
  enter(State::rep_sent);
}

void Connection::reject(RejectReason reason, Bytes private_data, Time now) {
  if (!is_handshaking()) {
    refuse(EINVAL, "the id has nothing to reject: its handshake is over");
  }
  send_reject(reason, private_data, now);
}

Subject Connection::message_to_reject() const {
  if (state_ == State::req_received) return Subject::request;
  return state_ == State::rep_received ? Subject::reply : Subject::other;
}

void Connection::send_reject(RejectReason reason, Bytes private_data, Time now) {
  Rej rej{.sender = id(), .receiver = remote_id_, .subject = message_to_reject(), .reason = reason};
  // Before the REP we do not know the peer's id. The peer must then find the connection by our
  // GUID, which only a REJ for timeout carries.
  if (state_ == State::req_sent) rej.reason = RejectReason::timeout;
  if (rej.reason == RejectReason::timeout) {
    rej.info = host().guid();
    rej.info_length = sizeof(Guid);
  }
  set_private_data(rej.private_data, private_data);
  send_once({transaction_, rej});
  host().last_final_message = now;
  enter_closed(now);
}

void Connection::send_mra(Subject subject) {
  ++host().counters.duplicate;
  // After an MRA the peer retransmits much later. If our REJ is lost, it must still be here to
  // resend.
  peer_retry_time_ = kLongestLinger;
  host().send(path(), encode({transaction_, Mra{id(), remote_id_, subject, kServiceTimeout}}));
}

void Connection::disconnect(Time now) {
  disconnect_wanted_ = true;
  if (state_ == State::established) send_dreq(now);
  if (state_ == State::dreq_received) send_drep(now);
}

void Connection::send_dreq(Time now) {
  send_and_retry({own_transaction(), Dreq{id(), remote_id_, negotiated_.remote_qp}}, retry_policy_,
                 now);
  enter(State::dreq_sent);
}

void Connection::send_drep(Time now) {
  host().send(path(), encode({transaction_, Drep{id(), remote_id_}}));
  host().last_final_message = now;
  enter_time_wait(now);
}

bool Connection::establish_by_data(Time now) {
  if (state_ != State::rep_sent) return false;
  stop_retrying();
  report({.type = EventType::established});
  enter_established(now);
  return true;
}

QpAttributes Connection::qp_attributes(ibv_qp_state state, const Options& options) const {
  const bool is_negotiated = state_ != State::req_sent && state_ <= State::established;
  if (!is_negotiated && state != IBV_QPS_INIT)
    return unconnected_qp_attributes(negotiated_.qp_type, state);
  Path chosen = path();
  chosen.ack_timeout = options.ack_timeout.value_or(chosen.ack_timeout);
  return negotiated_.qp_attributes(state, chosen);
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

// The message that abandon() would send. In req_sent none is needed: the peer's REP will find no
// id, and be rejected.
std::optional<Message> Connection::crash_message() const {
  if (state_ == State::req_sent || state_ >= State::time_wait) return {};
  if (state_ == State::dreq_received) return Message{transaction_, Drep{id(), remote_id_}};
  if (!is_handshaking())
    return Message{transaction_, Dreq{id(), remote_id_, negotiated_.remote_qp}};
  return Message{transaction_,
                 Rej{id(), remote_id_, message_to_reject(), RejectReason::application}};
}

void Connection::enter(State state) {
  stop_awaiting_rtu();
  state_ = state;
  host().registry.set_crash_message(id(), path(), crash_message());
}

void Connection::enter_established(Time now) {
  enter(State::established);
  if (disconnect_wanted_) send_dreq(now);
}

void Connection::enter_time_wait(Time now) {
  // Timewait lasts one ACK timeout, by when the QPs' packets have left the network. A timeout of 0
  // is infinite, so the default is used for it.
  const uint8_t timeout = path().ack_timeout != 0 ? path().ack_timeout : Path::kDefaultAckTimeout;
  stop_retrying();
  linger(std::min(wire::timeout_of(timeout), kLongestLinger), now);
  enter(State::time_wait);
}

void Connection::enter_closed(Time now) {
  release_remote_qp();
  linger(std::min(peer_retry_time_, kLongestLinger), now);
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
  const auto found = awaiting.find(negotiated_.local_qp);
  if (found != awaiting.end() && found->second == id()) awaiting.erase(found);
}

}  // namespace uroce::cm
