// One end of an RC, UC or XRC connection.
//
//   active:   req_sent -REP-> rep_received -accept, RTU-> established
//   passive:  req_received -accept, REP-> rep_sent -RTU or data-> established
//   ending:   established -> dreq_sent or dreq_received -DREP-> time_wait -> closed
//
// A handshake that is rejected or times out goes straight to closed.
#pragma once

#include "roce/cm/agreement.h"
#include "roce/cm/exchange.h"

namespace uroce::cm {

/// The type of the QP that answers a request; none if we have no such transport.
[[nodiscard]] std::optional<ibv_qp_type> passive_qp_type(const Req& request);

/// If a connection has this QP, the peer has forgotten it: ends that connection and returns true.
bool end_if_stale(Host& host, const PeerName& qp, Time now);

class Connection final : public Exchange {
 public:
  Connection(Host& host, ExchangeOwner& owner, const Path& path, ibv_qp_type qp_type);
  ~Connection() override;

  /// One of these two begins the exchange. The first throws Error if the private data is too long.
  void send_request(const Service& service, const Terms& terms, const Options& options, Time now);
  void take_request(uint64_t transaction, const Req& request);

  bool receive(const Message& message, Time now) override;

  /// Answers a REQ with a REP, or a REP with an RTU, which has no use for `terms`.
  void accept(const Terms& terms, const Options& options, Time now) override;
  void reject(RejectReason reason, Bytes private_data, Time now) override;
  /// Asks to disconnect, or agrees to. During the handshake it takes effect once that is done.
  void disconnect(Time now);

  /// The QP has received data. Returns false if that is no news.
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

  void take(const Req& request, Time now);
  void take(const Mra& mra, Time now);
  void take(const Rej& rej, Time now);
  void take(const Rep& reply, Time now);
  void take(const Rtu& rtu, Time now);
  void take(const Dreq& dreq, uint64_t transaction, Time now);
  void take(const Drep& drep, Time now);

  void send_reply(const Terms& terms, Time now);
  /// The message that a REJ would answer now.
  [[nodiscard]] Subject rejectable() const;
  void send_reject(RejectReason reason, Bytes private_data, Time now);
  void ask_for_time(Subject subject);
  void send_dreq(Time now);
  void send_drep(Time now);

  [[nodiscard]] std::optional<Message> last_words() const;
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
  /// That of the REQ, and later of the peer's DREQ.
  uint64_t transaction_ = 0;
  Agreement agreement_;
  Patience patience_;
  /// For how long the peer may repeat a message that we have answered.
  Duration peer_persistence_{};
  std::optional<PeerName> remote_qp_name_;
  bool disconnect_wanted_ = false;
};

}  // namespace uroce::cm
