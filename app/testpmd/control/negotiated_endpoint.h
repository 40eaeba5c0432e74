// The ends of a link between two testpmds, which agree on each run over a channel.
#pragma once

#include "app/testpmd/control/endpoint.h"
#include "app/testpmd/control/handshake.h"

namespace uroce::testpmd {

class NegotiatedEndpoint : public Endpoint {
 public:
  /// Connects the channels of two ends in this process, which then need no connection manager.
  static void join(NegotiatedEndpoint& one, NegotiatedEndpoint& other);

 protected:
  NegotiatedEndpoint(const Device& device, const Settings& settings, Role role);

  virtual void on_connected() {}
  virtual void on_prepared() = 0;
  /// Returns false if the message is out of turn.
  virtual bool handle(const Message& message, Instant now) = 0;
  virtual void step_run(Instant now) = 0;

  [[nodiscard]] bool connected() const { return connected_; }
  void disconnect(Instant now);
  /// Leads to on_prepared().
  void prepare_run(const Plan& plan);
  /// Adds what the other end knows of the last run.
  void merge(const Finish& sent, const Result& arrived);

  Channel channel_;

 private:
  void advance(Instant now) final;
  void notify_peer() final;
  bool peer_was_notified(Instant now) final;
  [[nodiscard]] std::string explain_timeout() const final;

  std::unique_ptr<Handshake> handshake_;
  bool connected_ = false;
  bool preparing_ = false;
  bool peer_has_left_ = false;
};

std::unique_ptr<NegotiatedEndpoint> make_initiator(const Device& device, const Settings& settings);
std::unique_ptr<NegotiatedEndpoint> make_target(const Device& device, const Settings& settings);

}  // namespace uroce::testpmd
