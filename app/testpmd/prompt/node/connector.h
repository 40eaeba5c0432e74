// One end's use of the connection manager. Nothing here waits: step() handles the events.
#pragma once

#include <deque>

#include "app/testpmd/prompt/node/objects.h"

namespace uroce::testpmd::prompt {

struct ConnectParameters {
  uint8_t timeout = 0;
  uint8_t retry = 0;
  uint8_t rnr_retry = 0;
  uint8_t rnr_timer = 0;
  uint8_t reads = 0;
  std::string private_data;
  /// A command waits for the outcome, so a failure needs no event.
  bool awaited = false;
};

struct CmConnection {
  Owned<rdma_cm_id> id;
  /// Null for a request that nobody has accepted, and for a call that expects to be rejected.
  QueuePair* qp = nullptr;
  ConnectParameters parameters;
  /// The last event that ended a connection attempt or the connection.
  std::optional<rdma_cm_event_type> outcome;
  int status = 0;
  /// Why this end gave up, if it did.
  std::string failure;
  std::string peer_data;
  uint8_t peer_reads = 0;
  /// Of a listener, or of the one that a request came to.
  uint16_t port = 0;
};

/// The private data that tells a peer where a region is.
std::string offer_of(const Region& region);

class Connector {
 public:
  /// A reject's reasons.
  static constexpr int kNobodyListens = 8;
  static constexpr int kStale = 10;
  static constexpr int kRefused = 28;
  /// The tester sends a REQ to this port when it reaches a `sync`, and the peer answers with a REJ.
  /// The private data of both starts with the SyncKind that the sender has reached.
  static constexpr uint16_t kSyncPort = 18516;
  enum class SyncKind : char { kPlain = 'p', kAfresh = 'a' };

  explicit Connector(Node& node);

  /// Events are handled for as long as the link lives.
  std::unique_ptr<CmConnection> connect(const IpAddress& peer, uint16_t port, QueuePair* qp,
                                        ConnectParameters parameters);
  /// Gives the QP to the next request for this port.
  void accept(const std::shared_ptr<QueuePair>& qp, uint16_t port, ConnectParameters parameters);
  void disconnect(QueuePair& qp) const;

  /// Returns the tester's kind of sync, if that ends the peer's wait. If the kinds differ, a plain
  /// sync of the tester is answered with ours, and a `sync afresh` is left waiting.
  std::optional<SyncKind> answer_sync(SyncKind ours);

  /// Returns whether there was an event.
  bool step();
  /// Stops listening, except for `sync`.
  void reset();

 private:
  struct Acceptor {
    std::weak_ptr<QueuePair> qp;
    uint16_t port;
    ConnectParameters parameters;
  };

  std::unique_ptr<CmConnection> create_link();
  void listen(uint16_t port);
  void take_request(const rdma_cm_event& event, std::string data);
  void match();
  void advance(CmConnection& link, rdma_cm_event_type event) const;
  void move_qp(CmConnection& link) const;
  void refuse_request(const CmConnection& request) const;

  Node& node_;
  const Provider& cm_;
  Owned<rdma_event_channel> channel_;
  std::map<uint16_t, std::unique_ptr<CmConnection>> listeners_;
  std::deque<std::unique_ptr<CmConnection>> requests_;
  std::deque<Acceptor> acceptors_;
  std::string last_sync_;
  SyncKind last_answer_ = SyncKind::kPlain;
};

}  // namespace uroce::testpmd::prompt
