// How the two ends' channels come to be connected.
#pragma once

#include "app/testpmd/channel.h"
#include "app/testpmd/settings.h"

namespace uroce::testpmd {

/// Destroying it hangs up.
class Rendezvous {
 public:
  virtual ~Rendezvous() = default;

  /// Returns true once the channel is connected. Never waits. Throws Error.
  virtual bool advance(Instant now) = 0;
};

/// Through the connection manager: the initiator calls its peer, and the target listens.
std::unique_ptr<Rendezvous> make_rendezvous(const Device& device, Channel& channel,
                                            const Settings& settings);

}  // namespace uroce::testpmd
