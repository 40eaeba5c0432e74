// How the two ends' channels come to be connected.
#pragma once

#include "app/testpmd/control/channel.h"
#include "app/testpmd/options/settings.h"

namespace uroce::testpmd {

/// Destroying it hangs up.
class Handshake {
 public:
  virtual ~Handshake() = default;

  /// Returns true once the channel is connected. Never waits. Throws Error.
  virtual bool advance(Instant now) = 0;
};

/// Through the connection manager: the initiator calls its peer, and the target listens.
std::unique_ptr<Handshake> make_handshake(const Device& device, Channel& channel,
                                          const Settings& settings);

}  // namespace uroce::testpmd
