// The connection manager of one device: it owns the ids and leads each message to its exchange.
//
// With Id it offers the commands of Linux's rdma_user_cm.h. Only the engine's owner calls it.
#pragma once

#include <memory>
#include <unordered_map>

#include "roce/cm/deferred_requests.h"
#include "roce/cm/id.h"

namespace uroce::cm {

class Manager final : public roce::ManagementAgent {
 public:
  Manager(roce::ManagementSender& sender, wire::Network& network, Registry& registry,
          uint64_t seed);
  Manager(const Manager&) = delete;
  Manager& operator=(const Manager&) = delete;
  /// Sends nothing, and touches no channel.
  ~Manager() override;

  Id& create_id(Channel& channel, PortSpace space, ibv_qp_type qp_type);
  /// Throws Error if there is none.
  [[nodiscard]] Id& id(IdHandle handle) const;

  /// Both take along the events and requests that wait, and return how many events were fetched.
  uint32_t destroy_id(Id& id, Time now);
  uint32_t migrate_id(Id& id, Channel& channel);
  /// For a process that is ending. The channels must still be there.
  void destroy_all_ids(Time now);

  std::optional<Event> get_event(Channel& channel, Time now);

  /// For so long, a request of ours that finds nobody listening is sent again before it fails.
  void set_listener_grace(Duration grace) { host_.listener_grace = grace; }

  /// Whether a message awaits its answer, or a parting one that gets none was sent after `since`.
  [[nodiscard]] bool may_be_unheard(Time since) const;

  [[nodiscard]] Counters counters() const;

  void receive(const roce::ManagementDatagram& datagram, Time now) override;
  void unreachable(const roce::ManagementDatagram& datagram, Time now) override;
  void communication_established(QpNumber qp, Time now) override;
  void run_timers(Time now) override;

 private:
  void dispatch(const Message& message, const Path& path, Time now);
  void answer_stranger(const Message& message, const Path& path);
  void admit(const Message& message, const Path& path, Time now);
  void defer(const Id& listener, const Message& request, const Path& path);
  /// Admits the oldest request that was deferred for `listener`. False if there is none.
  bool admit_deferred(IdHandle listener, Time now);
  /// Lets QP1 queue all that the program's next commands may send.
  void update_burst();
  /// The engine's calls may not throw, and to the peer a lack of memory is just a lost message.
  void shielded(auto&& work) noexcept;

  ExchangeTable exchanges_;
  Host host_;
  std::unordered_map<IdHandle, std::unique_ptr<Id>> ids_;
  DeferredRequests deferred_;
  uint32_t last_handle_ = 0;
};

}  // namespace uroce::cm
