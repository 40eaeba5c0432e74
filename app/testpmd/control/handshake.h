#pragma once

#include "app/testpmd/control/channel.h"
#include "app/testpmd/options/settings.h"

namespace uroce::testpmd {

/// Connects the control channel through the connection manager: the initiator is the active side,
/// and the target listens. Functions here never wait, and throw Error.
class Handshake {
 public:
  Handshake(const Device& device, const Settings& settings);

  /// Returns true once the channel is connected.
  bool advance(Channel& channel, Instant now);
  /// With --keep-serving, the next advance() then waits for another initiator.
  void disconnect();
  [[nodiscard]] bool has_accepted() const { return accepted_; }

 private:
  using CmId = Handle<rdma_cm_id, uroce_cm_destroy_id>;

  [[nodiscard]] CmId create_id() const;
  bool advance_active(const rdma_cm_event* event, Channel& channel, Instant now);
  bool advance_passive(const rdma_cm_event* event, Channel& channel, Instant now);
  void connect_channel(Channel& channel) const;
  [[noreturn]] void fail(std::string_view reason) const;

  const Device& device_;
  const Settings& settings_;
  Instant deadline_;
  Handle<rdma_event_channel, uroce_cm_destroy_event_channel> events_;
  CmId listener_;
  CmId id_;
  bool resolved_ = false;
  bool accepted_ = false;
};

}  // namespace uroce::testpmd
