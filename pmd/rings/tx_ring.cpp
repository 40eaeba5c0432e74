#include "pmd/rings/tx_ring.h"

#include "roce/wire/packet.h"

namespace uroce::rings {

void TxRing::put_in_backlog(Bytes frame, uint16_t stripped_vlan) noexcept {
  constexpr uint32_t kBacklogLines = 32768;
  try {
    if (!stalled_ && !backlog_) backlog_.emplace(kBacklogLines);
  } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): the frame is dropped
  }
  if (!stalled_ && backlog_ && backlog_->writer.has_room(frame.size())) {
    ++backlog_frames_;
    if (wire::looks_like_response(frame)) frames_to_last_ack_ = backlog_frames_;
    return backlog_->writer.write(frame, stripped_vlan);
  }
  ++counters_.ring_drops;
}

void TxRing::note_progress() {
  const bool is_free = has_headroom();
  if (std::exchange(known_limit_, frames_.limit()) == frames_.limit() && !is_free) return;
  stalled_ = false;
  full_since_ = kNever;
}

bool TxRing::drain_backlog(Time now) {
  note_progress();
  if (has_backlog() && frames_.has_room()) {
    while (has_backlog() && frames_.has_room()) {
      const auto [frame, stripped_vlan] = backlog_->reader.read();
      frames_.write(frame, stripped_vlan);
      --backlog_frames_;
      if (holds_acks()) --frames_to_last_ack_;
    }
    backlog_->reader.release();
    return true;
  }
  if (!is_full()) return false;
  full_since_ = std::min(full_since_, now);
  if (now - full_since_ < kStallTimeout) return false;
  stalled_ = true;
  ++counters_.ring_stalls;
  counters_.ring_drops += std::exchange(backlog_frames_, 0);
  frames_to_last_ack_ = 0;
  backlog_.reset();
  return false;
}

void TxRing::tell(const Note& note) {
  constexpr size_t kMostNotes = 16'384;
  // Copies of one note would otherwise pile up while the reader is stopped.
  const bool is_repeat = !waiting_notes_.empty() && waiting_notes_.back() == note;
  if (!is_repeat && waiting_notes_.size() < kMostNotes) waiting_notes_.push_back(note);
}

bool TxRing::drain_notes() {
  for (; !waiting_notes_.empty() && notes_.has_room(sizeof(Note)); waiting_notes_.pop_front()) {
    notes_.write(waiting_notes_.front());
  }
  return waiting_notes_.empty();
}

}  // namespace uroce::rings
