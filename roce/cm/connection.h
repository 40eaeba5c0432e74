// One end of an RC, UC or XRC connection.
//
//   active:   req_sent -REP-> rep_received -accept, RTU-> established
//   passive:  req_received -accept, REP-> rep_sent -RTU or data-> established
//   ending:   established -> dreq_sent or dreq_received -DREP-> time_wait -> closed
//
// A handshake that is rejected or times out goes straight to closed.
#pragma once

#include "roce/cm/exchange.h"
#include "roce/cm/negotiated.h"

namespace uroce::cm {

/// The QP type that the passive side needs for this REQ. Empty if the transport is not supported.
[[nodiscard]] std::optional<ibv_qp_type> passive_qp_type(const Req& request);

/// The stale connection check of the InfiniBand CM. If an existing connection has this remote QP,
/// the peer has reused its number: this disconnects that connection and returns true.
bool end_if_stale(Host& host, const PeerName& qp, Time now);

class Connection final : public Exchange {
 public:
  Connection(Host& host, ExchangeOwner& owner, const Path& path, ibv_qp_type qp_type);
  ~Connection() override;

  /// The active side starts with send_request(), which throws Error if the private data is too
  /// long. The passive side starts with take_request().
  void send_request(const Service& service, const ConnParams& params, const Options& options,
                    Time now);
  void take_request(uint64_t transaction, const Req& request);

  bool receive(const Message& message, Time now) override;

  /// Answers a REQ with a REP, or a REP with an RTU. An RTU ignores `params`.
  void accept(const ConnParams& params, const Options& options, Time now) override;
  void reject(RejectReason reason, Bytes private_data, Time now) override;
  /// Sends a DREQ, or a DREP if the peer has sent a DREQ. During the handshake, the DREQ waits
  /// until the connection is established.
  void disconnect(Time now);

  /// Treats data on the QP as the RTU. Returns false if the connection was not waiting for one.
  bool establish_by_data(Time now);

  [[nodiscard]] bool is_established() const { return state_ == State::established; }
  [[nodiscard]] QpAttributes qp_attributes(ibv_qp_state state, const Options& options) const;

 private:
  enum class State : uint8_t {
    req_sent,
    req_received,
    rep_sent,
    rep_received,
    established,
    dreq_sent,
    dreq_received,
    time_wait,
    closed,
  };

  void abandon(Time now) override;
  void give_up(int error, Time now) override;
  void finish() override;

  void handle(const Req& request, Time now);
  void handle(const Mra& mra, Time now);
  void handle(const Rej& rej, Time now);
  void handle(const Rep& reply, Time now);
  void handle(const Rtu& rtu, Time now);
  void handle(const Dreq& dreq, uint64_t transaction, Time now);
  void handle(const Drep& drep, Time now);

  /// For a REJ of our REQ's path MTU. False if it names no MTU that we could use instead.
  bool retry_with_peer_mtu(const Rej& rej, Time now);
  void send_reply(const ConnParams& params, Time now);
  /// The value of a REJ's "message rejected" field in the present state.
  [[nodiscard]] Subject message_to_reject() const;
  void send_reject(RejectReason reason, Bytes private_data, Time now);
  void send_mra(Subject subject);
  void send_dreq(Time now);
  void send_drep(Time now);

  [[nodiscard]] std::optional<Message> crash_message() const;
  void enter(State state);
  void enter_established(Time now);
  void enter_time_wait(Time now);
  void enter_closed(Time now);
  void claim_remote_qp(const PeerName& name);
  void release_remote_qp();
  void stop_awaiting_rtu();

  [[nodiscard]] bool is_handshaking() const { return state_ < State::established; }

  State state_ = State::closed;
  CommId remote_id_{};
  /// The MAD transaction id to answer with: first the REQ's, and later that of the peer's DREQ.
  uint64_t transaction_ = 0;
  Negotiated negotiated_;
  RetryPolicy retry_policy_;
  /// For how long the peer may retransmit a message that we have already answered.
  Duration peer_retry_time_{};
  std::optional<PeerName> remote_qp_name_;
  bool disconnect_wanted_ = false;
};

}  // namespace uroce::cm
