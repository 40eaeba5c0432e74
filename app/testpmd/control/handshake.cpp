#include "app/testpmd/control/handshake.h"

#include <fmt/core.h>
#include <uroce/cm.h>

#include "app/testpmd/base/console.h"
#include "app/testpmd/base/polling.h"
#include "roce/base/error.h"

namespace uroce::testpmd {
namespace {

using CmId = Handle<rdma_cm_id, uroce_cm_destroy_id>;
using CmEvent = Handle<rdma_cm_event, uroce_cm_ack_event>;

template <class Value>
void set_option(const CmId& id, int option, Value value) {
  must(uroce_cm_set_option(id.get(), RDMA_OPTION_ID, option, &value, sizeof value),
       "set an option of the connection");
}

const sockaddr* as_sockaddr(const sockaddr_storage& address) {
  return reinterpret_cast<const sockaddr*>(&address);
}

class CmHandshake : public Handshake {
 protected:
  CmHandshake(const Device& device, Channel& channel, const Settings& settings)
      : device_(device),
        settings_(settings),
        deadline_(Clock::now() + settings.timeout),
        channel_(channel),
        events_(must(uroce_cm_create_event_channel(device.context()), "start connecting")) {
    make_non_blocking(events_->fd);
  }

  [[nodiscard]] CmId create_id() const {
    constexpr uint8_t kCmRetries = 15;
    rdma_cm_id* created = nullptr;
    must(uroce_cm_create_id(events_.get(), &created, nullptr, RDMA_PS_TCP), "start connecting");
    CmId id(created);
    set_option(id, UROCE_CM_OPTION_RETRIES, kCmRetries);
    set_option(id, UROCE_CM_OPTION_RESPONSE_TIMEOUT, timer_code(settings_.timeout / kCmRetries));
    return id;
  }

  [[nodiscard]] CmEvent next_event() const {
    rdma_cm_event* event = nullptr;
    if (uroce_cm_get_event(events_.get(), &event) == 0) return CmEvent(event);
    if (errno != EAGAIN) fail_to("wait for the connection");
    return nullptr;
  }

  [[nodiscard]] rdma_conn_param parameters() const {
    return {.private_data = kProtocolVersion.data(),
            .private_data_len = kProtocolVersion.size(),
            .retry_count = 7,
            .rnr_retry_count = 7,
            .qp_num = channel_.qp_number()};
  }

  void connect_channel(const CmId& id) const {
    const auto attributes = [&id](ibv_qp_state state) {
      ibv_qp_attr attr{.qp_state = state};
      int mask = 0;
      must(uroce_cm_init_qp_attr(id.get(), &attr, &mask), "connect a QP");
      return attr;
    };
    const ibv_qp_attr receiving = attributes(IBV_QPS_RTR);
    channel_.connect({.path = receiving.ah_attr,
                      .remote_qp = receiving.dest_qp_num,
                      .send_psn = attributes(IBV_QPS_RTS).sq_psn,
                      .receive_psn = receiving.rq_psn});
  }

  static bool speaks_our_protocol(const rdma_cm_event& event) {
    const rdma_conn_param& given = event.param.conn;
    return std::string_view(static_cast<const char*>(given.private_data), given.private_data_len)
        .starts_with(kProtocolVersion);
  }

  const Device& device_;
  const Settings& settings_;
  Instant deadline_;

 private:
  Channel& channel_;
  Handle<rdma_event_channel, uroce_cm_destroy_event_channel> events_;
};

class ActiveSide final : public CmHandshake {
 public:
  ActiveSide(const Device& device, Channel& channel, const Settings& settings)
      : CmHandshake(device, channel, settings) {
    note(fmt::format("connecting to {} port {}", settings.peer->str(), settings.cm_port));
  }

  bool advance(Instant now) override {
    if (!id_) {
      if (now > deadline_) device_.require_link();
      if (device_.link_is_up()) resolve(now);
      return false;
    }
    const CmEvent event = next_event();
    if (event && event->status != -ETIMEDOUT) return handle(*event);
    // The connection manager's timers end at about our deadline, and either may be seen first.
    if (event || now > deadline_) {
      fail(fmt::format(
          "{} in {:g} s: check that the host is there, on this link and VLAN or behind "
          "the --gateway, and that uroce-testpmd is listening on it",
          resolved_ ? "no answer" : "the host was unreachable", seconds(settings_.timeout)));
    }
    return false;
  }

 private:
  void resolve(Instant now) {
    const Address& peer = *settings_.peer;
    id_ = create_id();
    deadline_ = now + settings_.timeout;
    must(uroce_cm_resolve_addr(id_.get(), nullptr, as_sockaddr(peer.with_port(settings_.cm_port)),
                               timeout_ms()),
         text("reach ", peer.str()));
  }

  bool handle(const rdma_cm_event& event) {
    switch (event.event) {
      case RDMA_CM_EVENT_ADDR_RESOLVED:
        resolved_ = true;
        must(uroce_cm_resolve_route(id_.get(), timeout_ms()), "find a route");
        return false;
      case RDMA_CM_EVENT_ROUTE_RESOLVED: {
        const rdma_conn_param request = parameters();
        must(uroce_cm_connect(id_.get(), &request), "connect");
        return false;
      }
      case RDMA_CM_EVENT_CONNECT_RESPONSE:
        if (!speaks_our_protocol(event)) fail(kOtherProgram);
        connect_channel(id_);
        must(uroce_cm_establish(id_.get()), "connect");
        return true;
      default:
        fail(uroce_cm_status_str(&event));
    }
  }

  [[nodiscard]] int timeout_ms() const {
    return static_cast<int>(std::min(seconds(settings_.timeout) * 1000, double{INT32_MAX}));
  }

  [[noreturn]] void fail(std::string_view reason) const {
    refuse(ECONNREFUSED, "cannot connect to ", settings_.peer->str(), " port ", settings_.cm_port,
           ": ", reason);
  }

  static constexpr std::string_view kOtherProgram =
      "what listens there is not uroce-testpmd of this release: check --cm-port";

  CmId id_;
  bool resolved_ = false;
};

/// Takes the first testpmd that calls. Later ones find nobody listening.
class PassiveSide final : public CmHandshake {
 public:
  PassiveSide(const Device& device, Channel& channel, const Settings& settings)
      : CmHandshake(device, channel, settings), listener_(create_id()) {
    set_option(listener_, RDMA_OPTION_ID_AFONLY, 0);
    const Address any(ibv_gid{});
    must(uroce_cm_bind_addr(listener_.get(), as_sockaddr(any.with_port(settings.cm_port))),
         "listen");
    must(uroce_cm_listen(listener_.get(), 1), "listen");
    std::string addresses;
    for (const Address& address : device.addresses()) addresses += text(" ", address.str());
    note(fmt::format("listening on port {} of{}", settings.cm_port, addresses));
  }

  bool advance(Instant now) override {
    const CmEvent event = next_event();
    if (!event) {
      if (settings_.timeout_given && now > deadline_) give_up();
      return false;
    }
    if (event->event == RDMA_CM_EVENT_ESTABLISHED) return true;
    if (event->event != RDMA_CM_EVENT_CONNECT_REQUEST) {
      refuse(ECONNABORTED,
             "the initiator did not finish connecting: ", uroce_cm_status_str(event.get()));
    }
    answer(CmId(event->id), speaks_our_protocol(*event));
    return false;
  }

 private:
  void answer(CmId id, bool welcome) {
    if (!welcome) {
      note("turned away a caller that is not uroce-testpmd of this release");
      must(uroce_cm_reject(id.get(), nullptr, 0), "reject a connection");
      return;
    }
    id_ = std::move(id);
    connect_channel(id_);
    const rdma_conn_param reply = parameters();
    must(uroce_cm_accept(id_.get(), &reply), "accept the connection");
    listener_.reset();
  }

  void give_up() const {
    device_.require_link();
    refuse(ETIME, fmt::format("nobody connected in {:g} s: start the other end with --peer, or "
                              "leave out --timeout to wait for it",
                              seconds(settings_.timeout)));
  }

  CmId listener_;
  CmId id_;
};

}  // namespace

std::unique_ptr<Handshake> make_handshake(const Device& device, Channel& channel,
                                          const Settings& settings) {
  if (settings.role == Role::kTarget)
    return std::make_unique<PassiveSide>(device, channel, settings);
  return std::make_unique<ActiveSide>(device, channel, settings);
}

}  // namespace uroce::testpmd
