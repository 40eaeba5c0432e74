#include "roce/cm/lookup.h"

#include "roce/base/error.h"

namespace uroce::cm {

void Lookup::send_request(const Service& service, const ConnParams& params, const Options& options,
                          Time now) {
  SidrReq request{.sender = id(), .service = service};
  set_private_data(request.private_data, params.private_data);
  send_and_retry({own_transaction(), request}, RetryPolicy{}.overridden_by(options), now);
  state_ = State::request_sent;
}

void Lookup::take_request(uint64_t transaction, const SidrReq& request) {
  claim_request(PeerName::of_lookup(path().remote, request.sender));
  transaction_ = transaction;
  requester_id_ = request.sender;
  service_ = request.service;
  const auto& data = request.private_data;
  report({.type = EventType::connect_request, .params{.private_data{data.begin(), data.end()}}});
  state_ = State::request_received;
}

bool Lookup::receive(const Message& message, Time now) {
  const auto* reply = std::get_if<SidrRep>(&message.body);
  if (reply == nullptr && !std::holds_alternative<SidrReq>(message.body)) return false;
  if (reply == nullptr) {
    answer_duplicate();
  } else if (state_ == State::request_sent) {
    if (reply->status != LookupStatus::no_service || !retry_for_listener(now)) take_reply(*reply);
  } else {
    ++host().counters.duplicate;
  }
  return true;
}

void Lookup::take_reply(const SidrRep& reply) {
  const auto& data = reply.private_data;
  Event event{.type = EventType::unreachable,
              .status = static_cast<int>(reply.status),
              .params{.private_data{data.begin(), data.end()}}};
  if (reply.status == LookupStatus::found) {
    event.type = EventType::established;
    event.params.qp = reply.qp;
    event.params.qkey = reply.qkey;
    event.path = path();
  }
  stop_retrying();
  state_ = State::done;
  report(std::move(event));
}

void Lookup::accept(const ConnParams& params, const Options& /*options*/, Time now) {
  answer({.status = LookupStatus::found,
          .qp = params.qp,
          .qkey = params.qkey != 0 ? params.qkey : kDatagramQkey},
         params.private_data, now);
}

void Lookup::reject(RejectReason /*reason*/, Bytes private_data, Time now) {
  answer({.status = LookupStatus::rejected}, private_data, now);
}

void Lookup::answer(SidrRep reply, Bytes private_data, Time now) {
  if (state_ != State::request_received) refuse(EINVAL, "the id has no request to answer");
  set_private_data(reply.private_data, private_data);
  reply.receiver = requester_id_;
  reply.space = service_.space;
  reply.port = service_.port;
  state_ = State::done;
  send_once({transaction_, reply});
  host().last_final_message = now;
  // A SIDR_REQ carries no timeout or retry count, so assume the defaults.
  linger(RetryPolicy{}.total(), now);
}

void Lookup::abandon(Time now) {
  if (state_ == State::request_received) reject(RejectReason::application, {}, now);
  if (state_ == State::request_sent) stop_retrying();
}

void Lookup::give_up(int error, Time /*now*/) {
  state_ = State::done;
  report({.type = EventType::unreachable, .status = -error});
}

}  // namespace uroce::cm
