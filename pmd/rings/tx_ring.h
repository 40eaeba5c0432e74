// The way to one other process: a ring for frames, a socket for notes, and a queue behind each.
#pragma once

#include <deque>

#include "pmd/rings/counters.h"
#include "pmd/rings/ring.h"
#include "pmd/rings/socket.h"

namespace uroce::rings {

/// A short message between processes. The rings give it no meaning.
using Note = std::array<uint8_t, 48>;

class TxRing {
 public:
  /// A reader that takes nothing from its full ring for this long has stalled: it loses frames,
  /// and holds nobody up, until it reads again.
  static constexpr Duration kPatience = std::chrono::milliseconds(500);

  TxRing(Slot slot, Socket socket, const Descriptor& ring, Counters& counters)
      : ring_(ring), slot_(slot), socket_(std::move(socket)), counters_(counters) {}

  [[nodiscard]] Slot slot() const { return slot_; }
  [[nodiscard]] const Socket& socket() const { return socket_; }

  void put(Bytes frame, uint16_t stripped_vlan) {
    if (backlog_.empty() && ring_.has_room()) [[likely]] {
      stalled_ = false;
      full_since_ = kNever;
      return ring_.write(frame, stripped_vlan);
    }
    if (stalled_ || !backlog_.push(frame, stripped_vlan)) ++counters_.ring_drops;
  }

  /// Ends a burst of put().
  void wake_reader();

  /// Whether whoever can wait with a frame should.
  [[nodiscard]] bool is_full() { return !stalled_ && (!backlog_.empty() || !ring_.has_room()); }

  /// Moves waiting frames into the ring. Call it for as long as is_full().
  void tend(Time now);

  void tell(const Note& note);
  /// Sends the notes that wait. False if some still do.
  bool send_notes();

 private:
  /// Frames end to end, in memory that is touched only when it is needed.
  class Backlog {
   public:
    [[nodiscard]] bool empty() const { return start_ == end_; }
    bool push(Bytes frame, uint16_t stripped_vlan);
    /// The frame is good until the next push().
    wire::RxFrame pop();

   private:
    static constexpr size_t kSize = 2 << 20;

    struct Label {
      uint16_t size;
      uint16_t stripped_vlan;
    };

    size_t start_ = 0;
    size_t end_ = 0;
    std::unique_ptr<std::array<uint8_t, kSize>> storage_;
  };

  RingWriter ring_;
  Backlog backlog_;
  bool stalled_ = false;
  Slot slot_;
  Time full_since_ = kNever;
  Socket socket_;
  std::deque<Note> notes_;
  Counters& counters_;
};

}  // namespace uroce::rings
