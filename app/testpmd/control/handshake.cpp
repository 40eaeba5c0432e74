#include "app/testpmd/control/handshake.h"

#include <fmt/core.h>

#include "app/testpmd/base/console.h"
#include "app/testpmd/base/polling.h"

namespace uroce::testpmd {
namespace {

void set_option(rdma_cm_id* id, int option, auto value) {
  must(uroce_cm_set_option(id, RDMA_OPTION_ID, option, &value, sizeof value), "set a CM option");
}

rdma_conn_param parameters_of(const Channel& channel) {
  return {.private_data = kProtocolVersion.data(),
          .private_data_len = kProtocolVersion.size(),
          .retry_count = 7,
          .rnr_retry_count = 7,
          .qp_num = channel.qp_number()};
}

bool speaks_our_protocol(const rdma_cm_event& event) {
  const rdma_conn_param& given = event.param.conn;
  return std::string_view(static_cast<const char*>(given.private_data), given.private_data_len)
      .starts_with(kProtocolVersion);
}

}  // namespace

Handshake::Handshake(const Device& device, const Settings& settings)
    : device_(device),
      settings_(settings),
      deadline_(Clock::now() + settings.timeout),
      events_(must(uroce_cm_create_event_channel(device.context()), "start connecting")) {
  make_non_blocking(events_->fd);
  if (settings.role == Role::kInitiator) {
    note(text("connecting to ", to_string(*settings.peer), " port ", settings.cm_port));
    return;
  }
  listener_ = create_id();
  set_option(listener_.get(), RDMA_OPTION_ID_AFONLY, 0);
  const sockaddr_storage any = to_sockaddr({}, settings.cm_port);
  must(uroce_cm_bind_addr(listener_.get(), as_sockaddr(any)), "listen");
  must(uroce_cm_listen(listener_.get(), 1), "listen");
  Words addresses;
  for (const ibv_gid_entry& entry : device.gids())
    addresses.push_back(to_string(address_of(entry.gid)));
  note(text("listening on port ", settings.cm_port, " of ", join(addresses)));
}

Handshake::CmId Handshake::create_id() const {
  constexpr uint8_t kCmRetries = 15;
  rdma_cm_id* created = nullptr;
  must(uroce_cm_create_id(events_.get(), &created, nullptr, RDMA_PS_TCP), "start connecting");
  CmId id(created);
  set_option(created, UROCE_CM_OPTION_RETRIES, kCmRetries);
  set_option(created, UROCE_CM_OPTION_RESPONSE_TIMEOUT, timer_code(settings_.timeout / kCmRetries));
  return id;
}

bool Handshake::advance(Channel& channel, Instant now) {
  rdma_cm_event* event = nullptr;
  const int status = uroce_cm_get_event(events_.get(), &event);
  if (errno != EAGAIN) must(status, "wait for the connection");
  const Handle<rdma_cm_event, uroce_cm_ack_event> taken(status == 0 ? event : nullptr);
  return settings_.role == Role::kInitiator ? advance_active(taken.get(), channel, now)
                                            : advance_passive(taken.get(), channel, now);
}

bool Handshake::advance_active(const rdma_cm_event* event, Channel& channel, Instant now) {
  const auto timeout_ms =
      static_cast<int>(std::min(seconds(settings_.timeout) * 1000, double{INT32_MAX}));
  if (!id_) {
    if (!device_.link_is_up() && now > deadline_) refuse(ENETDOWN, kLinkIsDown);
    if (!device_.link_is_up()) return false;
    id_ = create_id();
    deadline_ = now + settings_.timeout;
    const sockaddr_storage peer = to_sockaddr(*settings_.peer, settings_.cm_port);
    must(uroce_cm_resolve_addr(id_.get(), nullptr, as_sockaddr(peer), timeout_ms),
         text("reach ", to_string(*settings_.peer)));
  }
  // The connection manager's timers end at about our deadline, and either may be seen first.
  if (event == nullptr ? now > deadline_ : event->status == -ETIMEDOUT) {
    fail(fmt::format(
        "{} in {:g} s: check that the host is there, on this link and VLAN or behind "
        "the --gateway, and that uroce-testpmd is listening on it",
        resolved_ ? "no answer" : "the host was unreachable", seconds(settings_.timeout)));
  }
  if (event == nullptr) return false;
  const rdma_conn_param request = parameters_of(channel);
  switch (event->event) {
    case RDMA_CM_EVENT_ADDR_RESOLVED:
      resolved_ = true;
      must(uroce_cm_resolve_route(id_.get(), timeout_ms), "find a route");
      return false;
    case RDMA_CM_EVENT_ROUTE_RESOLVED:
      must(uroce_cm_connect(id_.get(), &request), "connect");
      return false;
    case RDMA_CM_EVENT_CONNECT_RESPONSE:
      if (!speaks_our_protocol(*event)) {
        fail(
            "the program that listens there is not uroce-testpmd of this release: check --cm-port");
      }
      connect_channel(channel);
      must(uroce_cm_establish(id_.get()), "connect");
      return true;
    default:
      fail(uroce_cm_status_str(event));
  }
}

bool Handshake::advance_passive(const rdma_cm_event* event, Channel& channel, Instant now) {
  accepted_ = id_ != nullptr;
  if (event == nullptr) {
    if (accepted_ || !settings_.timeout_given || now <= deadline_) return false;
    if (!device_.link_is_up()) refuse(ENETDOWN, kLinkIsDown);
    refuse(ETIME, fmt::format("nobody connected in {:g} s: start the other end with --peer, or "
                              "leave out --timeout to wait for it",
                              seconds(settings_.timeout)));
  }
  if (event->event == RDMA_CM_EVENT_ESTABLISHED) return true;
  if (event->event != RDMA_CM_EVENT_CONNECT_REQUEST) {
    refuse(ECONNABORTED, "the initiator did not finish connecting: ", uroce_cm_status_str(event));
  }
  CmId id(event->id);
  if (accepted_ || !speaks_our_protocol(*event)) {
    note(accepted_ ? "rejected a second initiator"
                   : "rejected a program that is not uroce-testpmd of this release");
    must(uroce_cm_reject(id.get(), nullptr, 0), "reject a connection");
    return false;
  }
  id_ = std::move(id);
  accepted_ = true;
  connect_channel(channel);
  const rdma_conn_param reply = parameters_of(channel);
  must(uroce_cm_accept(id_.get(), &reply), "accept the connection");
  if (!settings_.run.keep_serving) listener_.reset();
  return false;
}

void Handshake::connect_channel(Channel& channel) const {
  ibv_qp_attr receiving{.qp_state = IBV_QPS_RTR};
  ibv_qp_attr sending{.qp_state = IBV_QPS_RTS};
  int mask = 0;
  for (ibv_qp_attr* attr : {&receiving, &sending})
    must(uroce_cm_init_qp_attr(id_.get(), attr, &mask), "connect a QP");
  receiving.sq_psn = sending.sq_psn;
  channel.connect(receiving);
}

void Handshake::disconnect() {
  id_.reset();
  deadline_ = Clock::now() + settings_.timeout;
}

void Handshake::fail(std::string_view reason) const {
  refuse(ECONNREFUSED, "cannot connect to ", to_string(*settings_.peer), " port ",
         settings_.cm_port, ": ", reason);
}

}  // namespace uroce::testpmd
