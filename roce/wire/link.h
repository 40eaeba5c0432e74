// The burst interface between an engine and whatever carries its frames.
#pragma once

#include <span>
#include <type_traits>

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
  /// The 802.1Q control word, if the port took the tag out of the frame, and otherwise 0.
  uint32_t stripped_vlan : 16 = 0;
  bool vlan_stripped : 1 = false;
  /// Another process can write to it.
  bool exposed : 1 = false;
  /// The link has found the ICRC right, so the engine need not compute it.
  bool icrc_checked : 1 = false;
  /// Fills the word, so that the compiler can store the bit-fields without loading it first.
  uint32_t unused : 13 = 0;

  [[nodiscard]] Bytes bytes() const { return {data, size}; }
  /// The stripped tag and the three flags in one word. The compiler would test them one by one.
  [[nodiscard]] uint32_t flags() const {
    return load<uint32_t>(reinterpret_cast<const uint8_t*>(&size + 1));
  }
  /// The stripped tag, or 0, which means the same as no tag.
  [[nodiscard]] uint16_t vlan_tag() const { return vlan_stripped ? stripped_vlan : 0; }
};

struct TxFrame {
  /// Set by the link. It has room for the link's MTU behind a tagged Ethernet header.
  uint8_t* data = nullptr;
  /// Set by the sender.
  uint32_t size = 0;
};

/// Where a frame is going.
struct Route {
  const IpAddress& address;
  QpNumber qp;
};

/// Only the engine's owner calls a link, so it needs no locks.
class Link {
 public:
  virtual ~Link() = default;

  /// Up to kBurstSize frames, which stay valid until the next call. Every poll step
  /// calls it, so this is also where a link runs its timers and retries its backlog.
  virtual std::span<const RxFrame> receive(Time now) = 0;

  /// After a full burst: whether the link has more frames at hand, which came together with those.
  /// The engine then takes them in the same step, so that they share an ACK.
  [[nodiscard]] virtual bool has_more() const { return false; }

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

  /// True while the link keeps frames that its port has not taken, and an ACK may be among them.
  /// They would be lost with the process. receive() retries them, and in the end gives them up.
  [[nodiscard]] const bool& holds_acks() const { return *holds_acks_; }
  /// In the child of a fork() that leaves the port, and so its backlog, to the parent.
  void disown_backlog() { holds_acks_ = &std::false_type::value; }

  /// For a link through another process: how long the last burst, and what was last sent, have
  /// together waited between the engine and the wire. That includes the wait for this poll.
  [[nodiscard]] const Duration& forwarding_delay() const { return *forwarding_delay_; }

  // The rest is for a link that has a queue for each route, as the rings between processes do.

  /// Whether to start more frames for the route now. Those for others can still go. The answer
  /// stays the same from a reserve() to its transmit().
  [[nodiscard]] bool has_room_for(Route route) { return !has_full_queue_ || !is_queue_full(route); }

  [[nodiscard]] bool has_full_queue() const { return has_full_queue_; }

  /// It never changes.
  [[nodiscard]] bool has_queue_per_route() const { return has_queue_per_route_; }

  /// Names the route and size of a reserved frame before it is written. The link may then move the
  /// frame's buffer into the route's queue, which saves a copy. Calling it is optional, but then it
  /// is for every frame of the burst, in order. Naming a frame again cancels it and the later ones.
  void set_route(size_t index, Route route, size_t frame_size) {
    if (has_queue_per_route_) [[unlikely]] {
      place_frame(index, route, frame_size);
    }
  }

 protected:
  virtual bool is_queue_full(Route /*route*/) { return false; }
  virtual void place_frame(size_t /*index*/, Route /*route*/, size_t /*frame_size*/) {}

  /// For the constructor of a link that has a backlog, or wraps one that has.
  void report_backlog_by(const bool& holds_acks) { holds_acks_ = &holds_acks; }
  void report_forwarding_delay_by(const Duration& delay) { forwarding_delay_ = &delay; }

  bool has_queue_per_route_ = false;
  bool has_full_queue_ = false;

 private:
  static constexpr Duration kNoDelay{};

  const Duration* forwarding_delay_ = &kNoDelay;
  const bool* holds_acks_ = &std::false_type::value;
};

}  // namespace uroce::wire
