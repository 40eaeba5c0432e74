// The connection manager of one device. It owns the ids, and dispatches each MAD to its exchange.
//
// Manager and Id together offer the commands of Linux's rdma_user_cm.h. The caller must hold the
// engine's lock.
#pragma once

#include <memory>
#include <unordered_map>

#include "roce/cm/deferred_requests.h"
#include "roce/cm/id.h"

namespace uroce::cm {

class Manager final : public roce::ManagementAgent {
 public:
  Manager(roce::ManagementSender& sender, wire::Network& network, Registry& registry,
          uint64_t secret);
  Manager(const Manager&) = delete;
  Manager& operator=(const Manager&) = delete;
  /// Sends nothing, and touches no channel.
  ~Manager() override;

  Id& create_id(Channel& channel, PortSpace space, ibv_qp_type qp_type);
  /// Throws Error if there is none.
  [[nodiscard]] Id& id(IdHandle handle) const;

  /// Both also apply to the id's unfetched events and requests. They return how many of its events
  /// the program has fetched, which librdmacm waits to have acknowledged.
  uint32_t destroy_id(Id& id, Time now);
  uint32_t migrate_id(Id& id, Channel& channel);
  /// For a process that is exiting. The ids' channels must still exist.
  void destroy_all_ids(Time now);

  std::optional<Event> get_event(Channel& channel, Time now);

  /// A request that is rejected because nothing listens is retried for this long before it fails.
  void set_listener_grace(Duration grace) { host_.listener_grace = grace; }

  /// Whether a peer may still lack one of our messages: one is waiting for its answer, or one that
  /// gets no answer (DREP, REJ, SIDR_REP) was sent after `since`.
  [[nodiscard]] bool has_unconfirmed_messages(Time since) const;

  [[nodiscard]] Counters counters() const;

  void receive(const roce::ManagementDatagram& datagram, Time now) override;
  void unreachable(const roce::ManagementDatagram& datagram, Time now) override;
  void communication_established(QpNumber qp, Time now) override;
  void run_timers(Time now) override;

 private:
  void dispatch(const Message& message, const Path& path, Time now);
  void answer_unknown_id(const Message& message, const Path& path);
  void admit(const Message& message, const Path& path, Time now);
  void defer(const Id& listener, const Message& request, const Path& path);
  /// Admits the oldest request that was deferred for `listener`. False if there is none.
  bool admit_deferred(IdHandle listener, Time now);
  /// Lets QP1 queue all that the program's next commands may send.
  void update_burst();
  /// Runs `work`, and counts any exception as a drop. Calls from the engine must not throw, and the
  /// peer retransmits as it would after a loss.
  void drop_on_failure(auto&& work) noexcept;

  ExchangeTable exchanges_;
  Host host_;
  std::unordered_map<IdHandle, std::unique_ptr<Id>> ids_;
  DeferredRequests deferred_;
  uint32_t last_handle_ = 0;
};

}  // namespace uroce::cm
