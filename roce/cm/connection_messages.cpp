// What a connection makes of each message from its peer.
#include <cerrno>

#include "roce/cm/connection.h"
#include "roce/wire/syndrome.h"

namespace uroce::cm {
namespace {

/// The terms of a REQ or REP, as they bear on our end.
Terms terms_of(const auto& message, QpNumber qp) {
  return {.qp = qp,
          .responder_resources = message.initiator_depth,
          .initiator_depth = message.responder_resources,
          .rnr_retry_count = message.rnr_retry_count,
          .flow_control = message.flow_control,
          .srq = message.srq,
          .private_data{message.private_data.begin(), message.private_data.end()}};
}

void agree(Agreement& agreement, const Terms& terms, uint32_t psn) {
  agreement.remote_qp = terms.qp;
  agreement.send_psn = Psn(psn);
  agreement.responder_resources = terms.responder_resources;
  agreement.initiator_depth = terms.initiator_depth;
  agreement.rnr_retry_count = terms.rnr_retry_count;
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
  patience_ = {request.sender_timeout, request.max_retries};
  peer_persistence_ = Patience{request.receiver_timeout, request.max_retries}.total();
  Terms terms = terms_of(request, request.qp);
  agreement_.retry_count = terms.retry_count = request.retry_count;
  agree(agreement_, terms, request.psn);
  enter(State::req_received);
  report({.type = EventType::connect_request, .terms = std::move(terms)});
}

bool Connection::receive(const Message& message, Time now) {
  return std::visit(
      [&]<class Body>(const Body& body) {
        if constexpr (std::is_same_v<Body, SidrReq> || std::is_same_v<Body, SidrRep>) {
          return false;
        } else {
          // Until the REP, any sender may be the peer. A REJ of a REQ need not name one.
          const bool known = body.sender == remote_id_ ||
                             (state_ == State::req_sent && !std::is_same_v<Body, Dreq>);
          if (!known) return false;
          if constexpr (std::is_same_v<Body, Dreq>) {
            take(body, message.transaction, now);
          } else {
            take(body, now);
          }
          return true;
        }
      },
      message.body);
}

void Connection::take(const Req& /*request*/, Time /*now*/) {
  if (state_ == State::req_received) {
    ask_for_time(Subject::request);
  } else if (state_ == State::rep_sent || state_ == State::closed) {
    repeat();
  } else {
    ++host().counters.duplicate;
  }
}

void Connection::take(const Mra& mra, Time now) {
  const bool awaited = (state_ == State::req_sent && mra.subject == Subject::request) ||
                       (state_ == State::rep_sent && mra.subject == Subject::reply);
  if (!awaited) {
    ++host().counters.drop_wrong_state;
  } else if (!extend(wire::timeout_of(mra.service_timeout), now)) {
    ++host().counters.duplicate;
  }
}

void Connection::take(const Rej& rej, Time now) {
  if (state_ == State::req_sent && rej.reason == RejectReason::bad_service_id &&
      await_listener(now))
    return;
  if (is_handshaking()) {
    Terms terms{.private_data{rej.private_data.begin(), rej.private_data.end()}};
    settle();
    enter_closed(now);
    report({EventType::rejected, static_cast<int>(rej.reason), std::move(terms)});
  } else if (state_ == State::established || state_ == State::dreq_sent) {
    // The peer gave up before our RTU came. To our owner the connection was made, so it now ends.
    enter_time_wait(now);
    report({.type = EventType::disconnected, .status = -ECONNRESET});
  } else {
    ++host().counters.drop_wrong_state;
  }
}

void Connection::take(const Rep& reply, Time now) {
  if (state_ == State::rep_received) return ask_for_time(Subject::reply);
  if (state_ != State::req_sent) return repeat();

  const QpNumber qp = agreement_.qp_type == IBV_QPT_XRC_SEND ? reply.xrc_qp : reply.qp;
  const PeerName name = PeerName::of_qp(path().remote, reply.guid, qp);
  // What takes memory comes first, so that without any the REP is as good as lost.
  Terms terms = terms_of(reply, qp);
  const bool is_stale = end_if_stale(host(), name, now);
  if (!is_stale) claim_remote_qp(name);
  settle();
  remote_id_ = reply.sender;
  enter(State::rep_received);
  if (is_stale) {
    send_reject(RejectReason::stale_connection, {}, now);
    report(
        {.type = EventType::rejected, .status = static_cast<int>(RejectReason::stale_connection)});
    return;
  }
  agree(agreement_, terms, reply.psn);
  report({.type = EventType::connect_response, .terms = std::move(terms)});
}

void Connection::take(const Rtu& /*rtu*/, Time now) {
  if (state_ == State::closed) {
    repeat();
  } else if (!establish_by_data(now)) {
    ++(is_handshaking() ? host().counters.drop_wrong_state : host().counters.duplicate);
  }
}

void Connection::take(const Dreq& dreq, uint64_t transaction, Time now) {
  if (dreq.receiver_qp != agreement_.local_qp) {
    ++host().counters.drop_wrong_qp;
    return;
  }
  // Only a peer that has our REP can name the QP, so its RTU was lost.
  establish_by_data(now);
  if (is_handshaking()) {
    ++host().counters.drop_wrong_state;
    return;
  }
  transaction_ = transaction;
  if (state_ == State::established) {
    settle();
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

void Connection::take(const Drep& /*drep*/, Time now) {
  if (state_ == State::dreq_sent) {
    enter_time_wait(now);
    report({.type = EventType::disconnected});
  } else {
    ++(state_ == State::time_wait ? host().counters.duplicate : host().counters.drop_wrong_state);
  }
}

}  // namespace uroce::cm
