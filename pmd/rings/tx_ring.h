// The writer's end of the rings to one other process, with a queue behind each ring.
#pragma once

#include <deque>

#include "pmd/rings/counters.h"
#include "pmd/rings/membership.h"
#include "pmd/rings/ring_memory.h"
#include "roce/wire/link.h"

namespace uroce::rings {

class TxRing {
 public:
  /// A reader that takes nothing from its full ring for this long has stalled: it loses frames,
  /// and holds nobody up, until it reads again.
  static constexpr Duration kStallTimeout = std::chrono::milliseconds(500);

  /// Throws Error.
  TxRing(Identity reader, uint32_t lines, Counters& counters)
      : undelivered_file(RingMemory::create(lines)),
        memory_(undelivered_file),
        headroom_(
            std::clamp(lines * FrameRing::kLineSize / 4, FrameRing::kMaxFrameSize, kHeadroom)),
        reader_(reader),
        doorbell_(SocketName::of_doorbell(reader.token)),
        counters_(counters) {}

  [[nodiscard]] Identity reader() const { return reader_; }
  [[nodiscard]] Slot slot() const { return reader_.slot; }
  [[nodiscard]] const RingMemory& memory() const { return memory_; }
  [[nodiscard]] std::string_view doorbell() const { return doorbell_; }

  /// Whether a frame can go straight into the ring, through writer().
  bool can_reserve(size_t frame_size) {
    if (has_backlog() || !frames_.has_room(frame_size)) [[unlikely]] {
      return false;
    }
    if (full_since_ != kNever) [[unlikely]] {
      note_progress();
    }
    return true;
  }
  FrameWriter& writer() { return frames_; }

  /// Copies a frame in. Nothing may be reserved.
  void put(Bytes frame, uint16_t stripped_vlan) {
    can_reserve(frame.size()) ? frames_.write(frame, stripped_vlan)
                              : put_in_backlog(frame, stripped_vlan);
  }

  [[nodiscard]] bool has_backlog() const { return backlog_frames_ != 0; }
  /// Whether the backlog has an ACK or a response.
  [[nodiscard]] bool holds_acks() const { return frames_to_last_ack_ != 0; }
  /// Whether QPs should stop sending to this ring for now.
  [[nodiscard]] bool is_full() { return !stalled_ && (has_backlog() || !has_headroom()); }

  /// Whether QP1 should wait too. Other QPs keep a ring full for as long as they stream, so it
  /// goes on until it has queued many frames behind theirs.
  [[nodiscard]] bool has_long_backlog() const {
    constexpr uint32_t kManyFrames = 256;
    return backlog_frames_ >= kManyFrames;
  }

  /// Moves waiting frames into the ring, and returns whether there were any. Call it for as long as
  /// is_full().
  bool drain_backlog(Time now);

  void tell(const Note& note);
  /// Moves waiting notes into their ring. False if some still wait.
  bool drain_notes();

  /// Open until the reader has been sent it.
  Descriptor undelivered_file;
  /// It has frames that have yet to be flushed.
  bool is_in_burst = false;

 private:
  /// A ring counts as full while it still has room for a burst of the largest frames, and for the
  /// ACKs behind those. So an ACK seldom waits in the backlog, which holds up all completions.
  static constexpr size_t kHeadroom = (wire::kBurstSize + 4) * FrameRing::kMaxFrameSize;

  /// Ends a stall, and the wait for one, if the reader has taken frames.
  void note_progress();
  bool has_headroom() { return frames_.has_room(headroom_); }
  void put_in_backlog(Bytes frame, uint16_t stripped_vlan) noexcept;

  RingMemory memory_;
  FrameWriter frames_{memory_.frames()};
  size_t headroom_;
  /// For frames whose senders could not wait. It is made when it is first needed.
  std::optional<LocalFrameRing> backlog_;
  uint32_t backlog_frames_ = 0;
  uint32_t frames_to_last_ack_ = 0;
  bool stalled_ = false;
  /// Since when the ring has been full with the writer's limit at `known_limit_`.
  Time full_since_ = kNever;
  uint32_t known_limit_ = 0;
  Identity reader_;
  SocketName doorbell_;
  FrameWriter notes_{memory_.notes()};
  std::deque<Note> waiting_notes_;
  Counters& counters_;
};

}  // namespace uroce::rings
