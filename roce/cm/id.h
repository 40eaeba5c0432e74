// The kernel's side of an rdma_cm_id. Each public method is a command of Linux's rdma_user_cm.h,
// and throws Error with the errno that the kernel would give. No method touches a QP.
#pragma once

#include <map>
#include <set>

#include "roce/cm/channel.h"
#include "roce/cm/exchange.h"

namespace uroce::cm {

class Connection;

class Id final : private ExchangeOwner {
 public:
  static constexpr uint32_t kMaxBacklog = 1024;

  Id(Host& host, IdHandle handle, Channel& channel, PortSpace space, ibv_qp_type qp_type);

  [[nodiscard]] IdHandle handle() const { return handle_; }
  [[nodiscard]] PortSpace space() const { return space_; }
  [[nodiscard]] ibv_qp_type qp_type() const { return qp_type_; }
  /// Until the id has a peer or a group, its type may change to any that its port space supports.
  void set_qp_type(ibv_qp_type type);

  /// GET_OPTION and SET_OPTION.
  [[nodiscard]] const Options& options() const { return options_; }
  void set_options(const Options& options);

  void bind(const SocketAddress& address);
  void resolve_addr(const std::optional<SocketAddress>& source, const SocketAddress& destination,
                    Duration timeout, Time now);
  void resolve_route();
  [[nodiscard]] const Route& query_route() const { return route_; }

  /// `backlog` is the most CONNECT_REQUEST events that may wait to be fetched. 0 means kMaxBacklog.
  void listen(uint32_t backlog);
  void connect(const ConnParams& params, Time now);
  /// Sends the REP after a connect_request event, or the RTU after a connect_response. An RTU
  /// ignores `params`.
  void accept(const ConnParams& params, Time now);
  void reject(Bytes private_data, Time now, RejectReason reason = RejectReason::application);
  [[nodiscard]] bool has_connection() const {
    return exchange_ != nullptr && qp_type_ != IBV_QPT_UD;
  }
  void disconnect(Time now);
  [[nodiscard]] QpAttributes init_qp_attr(ibv_qp_state state) const;
  /// As rdma_notify() with IBV_EVENT_COMM_EST, the only event that applies to RoCE.
  void notify(Time now);

  void join_multicast(const IpAddress& group, bool send_only, Time now);
  /// Returns how many of the group's events were fetched.
  uint32_t leave_multicast(const IpAddress& group, Time now);

 private:
  friend class Manager;

  enum class State : uint8_t {
    idle,
    bound,
    resolving,
    addr_resolved,
    route_resolved,
    listening,
    /// The id has sent or received a request. It never leaves this state.
    has_exchange,
  };

  /// An address resolution that is waiting for ARP or neighbour discovery.
  struct Resolution {
    Route route;
    Time deadline;
    Duration interval{};
  };

  struct Membership {
    bool send_only = false;
    uint32_t events_reported = 0;
  };

  void reserve_events() override { channel_->reserve_events(); }
  void report(Event event) override;
  void require(State state, const char* rule) const;
  [[nodiscard]] Connection& connection() const;
  [[nodiscard]] std::optional<Route> route_to(const SocketAddress& destination) const;

  // For the manager.
  void continue_resolving(Time now);
  /// Makes this the id of a request that `listener` received.
  void adopt(Id& listener, const Service& service, const Path& path);
  void take_request(const Message& request);
  [[nodiscard]] bool is_backlog_full() const { return waiting_.size() >= backlog_; }
  void count_reported(const Event& event);
  void move_to(Channel& channel);
  void close(Time now);

  Host& host_;
  IdHandle handle_;
  Channel* channel_;
  PortSpace space_;
  ibv_qp_type qp_type_;
  State state_ = State::idle;
  Options options_;
  Route route_;
  Resolution resolution_;
  Timer timer_;
  Exchange* exchange_ = nullptr;
  std::map<IpAddress, Membership> groups_;
  uint32_t events_reported_ = 0;

  uint32_t backlog_ = 0;
  /// In a listener: the new ids whose CONNECT_REQUEST has not been fetched.
  std::set<IdHandle> waiting_;
  /// In one of those new ids: its listener.
  Id* listener_ = nullptr;
};

}  // namespace uroce::cm
