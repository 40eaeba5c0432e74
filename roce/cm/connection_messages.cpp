// How a connection handles each message from its peer.
#include <cerrno>

#include "roce/cm/connection.h"
#include "roce/wire/syndrome.h"

namespace uroce::cm {
namespace {

/// The parameters of a REQ or REP, as they apply to the local QP.
ConnParams params_of(const auto& message, QpNumber qp) {
  return {.qp = qp,
          .responder_resources = message.initiator_depth,
          .initiator_depth = message.responder_resources,
          .rnr_retry_count = message.rnr_retry_count,
          .flow_control = message.flow_control,
          .srq = message.srq,
          .private_data{message.private_data.begin(), message.private_data.end()}};
}

void adopt_peer_params(Negotiated& negotiated, const ConnParams& params, uint32_t psn) {
  negotiated.remote_qp = params.qp;
  negotiated.send_psn = Psn(psn);
  negotiated.responder_resources = params.responder_resources;
  negotiated.initiator_depth = params.initiator_depth;
  negotiated.rnr_retry_count = params.rnr_retry_count;
}

}  // namespace

std::optional<ibv_qp_type> passive_qp_type(const Req& request) {
  switch (request.transport) {
    case Transport::rc:
      return IBV_QPT_RC;
    case Transport::uc:
      return IBV_QPT_UC;
    case Transport::extended:
      if (request.extended_transport == kExtendedTransportXrc) return IBV_QPT_XRC_RECV;
  }
  return {};
}

bool end_if_stale(Host& host, const PeerName& qp, Time now) {
  const auto holder = host.registry.holder(qp);
  if (!holder) return false;
  ++host.counters.stale_connection;
  auto* stale = dynamic_cast<Connection*>(host.exchanges.find(*holder));
  if (stale != nullptr && stale->is_established()) stale->disconnect(now);
  return true;
}

void Connection::take_request(uint64_t transaction, const Req& request) {
  claim_request(PeerName::of_request(path().remote, request.guid, request.sender));
  claim_remote_qp(PeerName::of_qp(path().remote, request.guid, request.qp));
  transaction_ = transaction;
  remote_id_ = request.sender;
  retry_policy_ = {request.sender_timeout, request.max_retries};
  peer_retry_time_ = RetryPolicy{request.receiver_timeout, request.max_retries}.total();
  ConnParams params = params_of(request, request.qp);
  negotiated_.retry_count = params.retry_count = request.retry_count;
  adopt_peer_params(negotiated_, params, request.psn);
  enter(State::req_received);
  report({.type = EventType::connect_request, .params = std::move(params)});
}

bool Connection::receive(const Message& message, Time now) {
  return std::visit(
      [&]<class Body>(const Body& body) {
        if constexpr (std::is_same_v<Body, SidrReq> || std::is_same_v<Body, SidrRep>) {
          return false;
        } else {
          // Until the REP the peer's id is unknown, so any is accepted. A REJ of a REQ may carry
          // none.
          const bool known = body.sender == remote_id_ ||
                             (state_ == State::req_sent && !std::is_same_v<Body, Dreq>);
          if (!known) return false;
          if constexpr (std::is_same_v<Body, Dreq>) {
            handle(body, message.transaction, now);
          } else {
            handle(body, now);
          }
          return true;
        }
      },
      message.body);
}

void Connection::handle(const Req& /*request*/, Time /*now*/) {
  if (state_ == State::req_received) {
    send_mra(Subject::request);
  } else if (state_ == State::rep_sent || state_ == State::closed) {
    answer_duplicate();
  } else {
    ++host().counters.duplicate;
  }
}

void Connection::handle(const Mra& mra, Time now) {
  const bool awaited = (state_ == State::req_sent && mra.subject == Subject::request) ||
                       (state_ == State::rep_sent && mra.subject == Subject::reply);
  if (!awaited) {
    ++host().counters.drop_wrong_state;
  } else if (!extend(wire::timeout_of(mra.service_timeout), now)) {
    ++host().counters.duplicate;
  }
}

bool Connection::retry_with_peer_mtu(const Rej& rej, Time now) {
  const uint8_t mtu = rej.info_length != 0 ? rej.info[0] >> 4 : 0;
  std::optional<Message> request = last_sent();
  if (mtu < IBV_MTU_256 || mtu > path().mtu || !request) return false;
  // If our REQ has this MTU already, the REJ answers an earlier one.
  if (mtu == path().mtu) {
    ++host().counters.duplicate;
    return true;
  }
  set_path_mtu(static_cast<ibv_mtu>(mtu));
  std::get<Req>(request->body).mtu = mtu;
  send_and_retry(*request, retry_policy_, now);
  return true;
}

void Connection::handle(const Rej& rej, Time now) {
  if (state_ == State::req_sent) {
    if (rej.reason == RejectReason::bad_service_id && retry_for_listener(now)) return;
    if (rej.reason == RejectReason::bad_mtu && retry_with_peer_mtu(rej, now)) return;
  }
  if (is_handshaking()) {
    ConnParams params{.private_data{rej.private_data.begin(), rej.private_data.end()}};
    stop_retrying();
    enter_closed(now);
    report({EventType::rejected, static_cast<int>(rej.reason), std::move(params)});
  } else if (state_ == State::established || state_ == State::dreq_sent) {
    // The peer timed out before our RTU arrived. The program has seen ESTABLISHED, so it gets
    // DISCONNECTED.
    enter_time_wait(now);
    report({.type = EventType::disconnected, .status = -ECONNRESET});
  } else {
    ++host().counters.drop_wrong_state;
  }
}

void Connection::handle(const Rep& reply, Time now) {
  if (state_ == State::rep_received) return send_mra(Subject::reply);
  if (state_ != State::req_sent) return answer_duplicate();

  const QpNumber qp = negotiated_.qp_type == IBV_QPT_XRC_SEND ? reply.xrc_qp : reply.qp;
  const PeerName name = PeerName::of_qp(path().remote, reply.guid, qp);
  // Allocate before changing any state. If that fails, the peer retransmits the REP as if it were
  // lost.
  ConnParams params = params_of(reply, qp);
  const bool is_stale = end_if_stale(host(), name, now);
  if (!is_stale) claim_remote_qp(name);
  stop_retrying();
  remote_id_ = reply.sender;
  enter(State::rep_received);
  if (is_stale) {
    send_reject(RejectReason::stale_connection, {}, now);
    report(
        {.type = EventType::rejected, .status = static_cast<int>(RejectReason::stale_connection)});
    return;
  }
  adopt_peer_params(negotiated_, params, reply.psn);
  report({.type = EventType::connect_response, .params = std::move(params)});
}

void Connection::handle(const Rtu& /*rtu*/, Time now) {
  if (state_ == State::closed) {
    answer_duplicate();
  } else if (!establish_by_data(now)) {
    ++(is_handshaking() ? host().counters.drop_wrong_state : host().counters.duplicate);
  }
}

void Connection::handle(const Dreq& dreq, uint64_t transaction, Time now) {
  if (dreq.receiver_qp != negotiated_.local_qp) {
    ++host().counters.drop_wrong_qp;
    return;
  }
  // The peer knows our QP number, so it has had our REP. If we are still waiting for the RTU, that
  // was lost.
  establish_by_data(now);
  if (is_handshaking()) {
    ++host().counters.drop_wrong_state;
    return;
  }
  transaction_ = transaction;
  if (state_ == State::established) {
    stop_retrying();
    enter(State::dreq_received);
    report({.type = EventType::disconnected});
  } else if (state_ == State::dreq_sent) {
    send_drep(now);
    report({.type = EventType::disconnected});
  } else {
    ++host().counters.duplicate;
    if (state_ == State::dreq_received) return;
    host().send(path(), encode({transaction, Drep{id(), remote_id_}}));
  }
}

void Connection::handle(const Drep& /*drep*/, Time now) {
  if (state_ == State::dreq_sent) {
    enter_time_wait(now);
    report({.type = EventType::disconnected});
  } else {
    ++(state_ == State::time_wait ? host().counters.duplicate : host().counters.drop_wrong_state);
  }
}

}  // namespace uroce::cm
