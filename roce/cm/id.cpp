// An id's options, connection and events. id_addressing.cpp has its addresses and groups.
#include "roce/cm/id.h"

#include <algorithm>

#include "roce/base/error.h"
#include "roce/cm/connection.h"
#include "roce/cm/lookup.h"

namespace uroce::cm {
namespace {

void check_qp_type(PortSpace space, ibv_qp_type type) {
  const bool connected = type == IBV_QPT_RC || type == IBV_QPT_UC || type == IBV_QPT_XRC_SEND ||
                         type == IBV_QPT_XRC_RECV;
  if (connected ? space == PortSpace::udp : type != IBV_QPT_UD || space == PortSpace::tcp) {
    refuse(EINVAL, "QP type ", type, " does not suit the id's port space: RDMA_PS_TCP carries ",
           "RC, UC and XRC, and RDMA_PS_UDP carries UD");
  }
}

void check_range(const char* name, std::optional<uint8_t> value, uint8_t most) {
  if (value && *value > most) refuse(EINVAL, name, " is ", *value, ": the most is ", most);
}

void check_qp_number(QpNumber qp) {
  if (value_of(qp) > kMask24) refuse(EINVAL, "qp_num is ", qp, ", which has more than 24 bits");
}

}  // namespace

Id::Id(Host& host, IdHandle handle, Channel& channel, PortSpace space, ibv_qp_type qp_type)
    : host_(host),
      handle_(handle),
      channel_(&channel),
      space_(space),
      qp_type_(qp_type),
      timer_(host.timers, handle) {
  if (space != PortSpace::tcp && space != PortSpace::udp && space != PortSpace::ib) {
    refuse(EINVAL, "port space ", space, " is not RDMA_PS_TCP, RDMA_PS_UDP or RDMA_PS_IB");
  }
  check_qp_type(space, qp_type);
}

void Id::set_qp_type(ibv_qp_type type) {
  if (type == qp_type_) return;
  check_qp_type(space_, type);
  if (state_ == State::has_exchange || !groups_.empty()) {
    refuse(EINVAL, "QP type ", type, " is not the type ", qp_type_, " that the peer expects");
  }
  qp_type_ = type;
}

void Id::set_options(const Options& options) {
  check_range("the ACK timeout", options.ack_timeout, Options::kMaxTimeout);
  check_range("the response timeout", options.response_timeout, Options::kMaxTimeout);
  check_range("the number of retries", options.retries, Options::kMaxRetries);
  const bool binding_differs = options.reuse_address != options_.reuse_address ||
                               options.family_only != options_.family_only;
  if (binding_differs) require(State::idle, "set REUSEADDR and AFONLY before the id is bound");
  options_ = options;
}

void Id::listen(uint32_t backlog) {
  if (state_ == State::idle) bind({IpAddress::from_v4({})});
  if (state_ != State::listening) {
    require(State::bound, "an id that has a destination cannot listen");
    host_.registry.listen(handle_);
    ++host_.counters.listeners;
  }
  state_ = State::listening;
  backlog_ = backlog == 0 ? kMaxBacklog : std::min(backlog, kMaxBacklog);
}

void Id::connect(const ConnParams& params, Time now) {
  require(State::route_resolved, "an id connects once, after its route is resolved");
  check_qp_number(params.qp);
  if (!route_.path || route_.path->remote.is_multicast()) {
    refuse(EINVAL, route_.destination.ip, " is a multicast group: join it instead");
  }
  if (qp_type_ == IBV_QPT_XRC_RECV) refuse(EINVAL, "an XRC receive QP can only accept");

  Path path = *route_.path;
  path.ack_timeout = options_.ack_timeout.value_or(path.ack_timeout);
  const auto begin = [&](auto exchange) {
    auto& added = host_.exchanges.add(std::move(exchange));
    try {
      added.send_request(Service::of(space_, route_), params, options_, now);
    } catch (...) {
      host_.exchanges.orphan(added, now);
      throw;
    }
    exchange_ = &added;
  };
  ExchangeOwner& owner = *this;
  if (qp_type_ == IBV_QPT_UD) {
    begin(std::make_unique<Lookup>(host_, owner, path));
  } else {
    begin(std::make_unique<Connection>(host_, owner, path, qp_type_));
  }
  state_ = State::has_exchange;
}

void Id::adopt(Id& listener, const Service& service, const Path& path) {
  listener.waiting_.insert(handle_);
  listener_ = &listener;
  options_ = listener.options_;
  route_ = {service.destination(), service.source(), path, true};
  state_ = State::has_exchange;
}

void Id::take_request(const Message& request) {
  reserve_events();
  const auto begin = [&](auto exchange, const auto& body) {
    auto& added = host_.exchanges.add(std::move(exchange));
    exchange_ = &added;
    added.take_request(request.transaction, body);
  };
  ExchangeOwner& owner = *this;
  const Path path = route_.path.value_or(Path{});
  if (const auto* req = std::get_if<Req>(&request.body)) {
    begin(std::make_unique<Connection>(host_, owner, path, qp_type_), *req);
  } else {
    begin(std::make_unique<Lookup>(host_, owner, path), std::get<SidrReq>(request.body));
  }
}

void Id::accept(const ConnParams& params, Time now) {
  require(State::has_exchange,
          "the id has nothing to accept: use the id of a CONNECT_REQUEST event");
  check_qp_number(params.qp);
  exchange_->accept(params, options_, now);
}

void Id::reject(Bytes private_data, Time now, RejectReason reason) {
  require(State::has_exchange,
          "the id has nothing to reject: use the id of a CONNECT_REQUEST event");
  if (reason != RejectReason::application && reason != RejectReason::bad_vendor_option) {
    refuse(EINVAL, "a program cannot give reject reason ", reason);
  }
  exchange_->reject(reason, private_data, now);
}

void Id::disconnect(Time now) { connection().disconnect(now); }

void Id::notify(Time now) {
  reserve_events();
  if (connection().establish_by_data(now)) return;
  if (connection().is_established()) refuse(EISCONN, "the connection is established already");
  refuse(EINVAL, "the id is not waiting for its peer to confirm a connection");
}

QpAttributes Id::init_qp_attr(ibv_qp_state state) const {
  if (!route_.path) {
    refuse(EINVAL, "the id has no device yet: bind it to an address of one, or resolve an address");
  }
  if (!has_connection()) return unconnected_qp_attributes(qp_type_, state);
  return connection().qp_attributes(state, options_);
}

Connection& Id::connection() const {
  auto* connection = dynamic_cast<Connection*>(exchange_);
  if (connection == nullptr) refuse(EINVAL, "the id has no RC, UC or XRC connection");
  return *connection;
}

void Id::require(State state, const char* rule) const {
  if (state_ != state) refuse(EINVAL, rule);
}

void Id::report(Event event) {
  event.id = handle_;
  if (event.type == EventType::connect_request) event.listener = listener_->handle_;
  // The peer may have asked for a smaller path MTU.
  if (event.type == EventType::connect_response && route_.path) {
    route_.path->mtu = exchange_->path().mtu;
  }
  channel_->push(std::move(event));
}

void Id::count_reported(const Event& event) {
  // As in Linux, a CONNECT_REQUEST counts as an event of the listener, not of the new id.
  if (event.type == EventType::connect_request) {
    ++listener_->events_reported_;
    std::exchange(listener_, nullptr)->waiting_.erase(handle_);
    return;
  }
  ++events_reported_;
  if (event.type == EventType::multicast_join && event.path) {
    ++groups_.at(event.path->remote).events_reported;
  }
}

void Id::move_to(Channel& channel) {
  channel_->move_events(handle_, channel);
  channel_ = &channel;
}

void Id::close(Time now) {
  while (!groups_.empty()) leave_multicast(IpAddress(groups_.begin()->first), now);
  if (exchange_ != nullptr) host_.exchanges.orphan(*std::exchange(exchange_, nullptr), now);
  if (listener_ != nullptr) listener_->waiting_.erase(handle_);
  if (state_ == State::listening) --host_.counters.listeners;
  host_.registry.unbind(handle_);
  channel_->discard(handle_, [](const Event& /*event*/) { return true; });
}

}  // namespace uroce::cm
