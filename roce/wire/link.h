// The burst interface between an engine and whatever carries its frames.
#pragma once

#include <span>

#include "roce/base/time.h"
#include "roce/wire/address.h"
#include "roce/wire/ids.h"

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
  bool vlan_stripped : 1 = false;
  /// Another process can write to it.
  bool exposed : 1 = false;
  /// The link has found the ICRC right, so the engine need not compute it.
  bool icrc_checked : 1 = false;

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

  /// Up to kBurstSize frames, which stay valid until the next call. Every poll step
  /// calls it, so this is also where a link runs its timers and retries its backlog.
  virtual std::span<const RxFrame> receive(Time now) = 0;

  /// Up to kBurstSize empty buffers. Few or none is back-pressure.
  virtual std::span<TxFrame> reserve() = 0;

  /// Sends the first `count` buffers of the last reserve(). The link keeps what its port does not
  /// take at once; the other buffers stay its own.
  virtual void transmit(size_t count, Time now) = 0;

  /// After this call the link may hold back the end of a full burst, to send it together with the
  /// next. The caller must then flush() when no more follow. A link that wraps another need pass
  /// on neither call.
  virtual void allow_holding() {}
  virtual void flush(Time /*now*/) {}

  /// Whether frames for this QP had better wait, while those for others go. The answer stays the
  /// same from a reserve() to its transmit().
  [[nodiscard]] bool holds_up(const IpAddress& address, QpNumber qp) {
    return crowded_ && is_full_towards(address, qp);
  }

 protected:
  /// For a link with a queue for each destination: whether any of them is full.
  void set_crowded(bool crowded) { crowded_ = crowded; }
  virtual bool is_full_towards(const IpAddress& /*address*/, QpNumber /*qp*/) { return false; }

 private:
  bool crowded_ = false;
};

}  // namespace uroce::wire
