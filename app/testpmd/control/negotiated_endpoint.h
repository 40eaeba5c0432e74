#pragma once

#include "app/testpmd/control/endpoint.h"
#include "app/testpmd/control/handshake.h"

namespace uroce::testpmd {

/// An end whose peer is another testpmd. Over a control channel, the initiator offers each of its
/// plans in turn, and the target serves whatever it is offered.
class NegotiatedEndpoint final : public Endpoint {
 public:
  NegotiatedEndpoint(const Device& device, const Settings& settings, Role role);

  /// Connects an initiator to a target in this process, with no connection manager. Throws Error.
  void join(NegotiatedEndpoint& target);

 private:
  enum class State : uint8_t { kConnecting, kIdle, kPreparing, kPrepared, kRunning };

  void advance(Instant now) override;
  void on_interrupt(Instant now) override;
  void notify_peer() override;
  bool peer_was_notified(Instant now) override;
  bool listen_again() override;
  [[nodiscard]] std::string explain_timeout() const override;

  [[nodiscard]] bool prints_progress() const;
  void await_next_run(Instant now);
  void prepare_run(const Plan& plan);
  void announce_run();
  void start_run();
  /// Returns false if the message is out of turn.
  bool handle(const Message& message, Instant now);
  void disconnect(Instant now);

  std::optional<Channel> channel_;
  std::optional<Handshake> handshake_;
  State state_ = State::kConnecting;
  QpSetIds offered_ids_;
  bool peer_has_left_ = false;
};

}  // namespace uroce::testpmd
