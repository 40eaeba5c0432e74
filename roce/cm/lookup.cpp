#include "roce/cm/lookup.h"

#include "roce/base/error.h"

namespace uroce::cm {

void Lookup::send_request(const Service& service, const Terms& terms, const Options& options,
                          Time now) {
  SidrReq request{.sender = id(), .service = service};
  set_private_data(request.private_data, terms.private_data);
  ask({host().random.next(), request}, Patience{}.overridden_by(options), now);
  state_ = State::request_sent;
}

void Lookup::take_request(uint64_t transaction, const SidrReq& request) {
  claim_request(PeerName::of_lookup(path().remote, request.sender));
  transaction_ = transaction;
  asker_ = request.sender;
  service_ = request.service;
  const auto& data = request.private_data;
  report({.type = EventType::connect_request, .terms{.private_data{data.begin(), data.end()}}});
  state_ = State::request_received;
}

bool Lookup::receive(const Message& message, Time now) {
  const auto* reply = std::get_if<SidrRep>(&message.body);
  if (reply == nullptr && !std::holds_alternative<SidrReq>(message.body)) return false;
  if (reply == nullptr) {
    repeat();
  } else if (state_ == State::request_sent) {
    if (reply->status != LookupStatus::no_service || !await_listener(now)) take_reply(*reply);
  } else {
    ++host().counters.duplicate;
  }
  return true;
}

void Lookup::take_reply(const SidrRep& reply) {
  const auto& data = reply.private_data;
  Event event{.type = EventType::unreachable,
              .status = static_cast<int>(reply.status),
              .terms{.private_data{data.begin(), data.end()}}};
  if (reply.status == LookupStatus::found) {
    event.type = EventType::established;
    event.terms.qp = reply.qp;
    event.terms.qkey = reply.qkey;
    event.path = path();
  }
  settle();
  state_ = State::done;
  report(std::move(event));
}

void Lookup::accept(const Terms& terms, const Options& /*options*/, Time now) {
  answer({.status = LookupStatus::found,
          .qp = terms.qp,
          .qkey = terms.qkey != 0 ? terms.qkey : kDatagramQkey},
         terms.private_data, now);
}

void Lookup::reject(RejectReason /*reason*/, Bytes private_data, Time now) {
  answer({.status = LookupStatus::rejected}, private_data, now);
}

void Lookup::answer(SidrRep reply, Bytes private_data, Time now) {
  if (state_ != State::request_received) refuse(EINVAL, "the id has no request to answer");
  set_private_data(reply.private_data, private_data);
  reply.receiver = asker_;
  reply.space = service_.space;
  reply.port = service_.port;
  state_ = State::done;
  tell({transaction_, reply});
  host().last_farewell = now;
  // The request does not say how long its sender keeps asking.
  linger(Patience{}.total(), now);
}

void Lookup::abandon(Time now) {
  if (state_ == State::request_received) reject(RejectReason::application, {}, now);
  if (state_ == State::request_sent) settle();
}

void Lookup::give_up(int error, Time /*now*/) {
  state_ = State::done;
  report({.type = EventType::unreachable, .status = -error});
}

}  // namespace uroce::cm
