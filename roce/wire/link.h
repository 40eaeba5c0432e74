// The burst interface between an engine and whatever carries its frames.
#pragma once

#include <span>

#include "roce/wire/bytes.h"
#include "roce/wire/time.h"

namespace uroce::wire {

inline constexpr size_t kBurstSize = 32;

/// Room for any frame that an engine builds: path MTU 4096 under the longest headers.
inline constexpr size_t kMaxFrameSize = 4224;

/// A whole Ethernet frame, in one piece.
struct RxFrame {
  const uint8_t* data = nullptr;
  uint32_t size = 0;
  /// The 802.1Q control word, if the port took the tag out of the frame.
  uint16_t stripped_vlan = 0;
  bool vlan_stripped = false;

  [[nodiscard]] Bytes bytes() const { return {data, size}; }
};

struct TxFrame {
  /// Set by the link. It has room for the link's MTU behind a tagged Ethernet header.
  uint8_t* data = nullptr;
  /// Set by the sender.
  uint32_t size = 0;
};

/// Only the engine's owner calls a link, so it needs no locks.
class Link {
 public:
  virtual ~Link() = default;

  /// Up to kBurstSize frames, which stay valid and unchanged until the next call. Every poll step
  /// calls it, so this is also where a link runs its timers and retries its backlog.
  virtual std::span<const RxFrame> receive(Time now) = 0;

  /// Up to kBurstSize empty buffers. Few or none is back-pressure.
  virtual std::span<TxFrame> reserve() = 0;

  /// Sends the first `count` buffers of the last reserve(). The link keeps what its port does not
  /// take at once; the other buffers stay its own.
  virtual void transmit(size_t count, Time now) = 0;
};

}  // namespace uroce::wire
