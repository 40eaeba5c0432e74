#include "pmd/rings/tx_ring.h"

namespace uroce::rings {

bool TxRing::Backlog::push(Bytes frame, uint16_t stripped_vlan) {
  if (!storage_) storage_.reset(new (std::nothrow) std::array<uint8_t, kSize>);
  if (!storage_) return false;
  if (start_ >= end_ - start_) {
    std::memmove(storage_->data(), storage_->data() + start_, end_ - start_);
    end_ -= std::exchange(start_, 0);
  }
  if (kSize - end_ < sizeof(Label) + frame.size()) return false;
  const Label label{static_cast<uint16_t>(frame.size()), stripped_vlan};
  std::memcpy(store(storage_->data() + end_, label), frame.data(), frame.size());
  end_ += sizeof label + frame.size();
  return true;
}

wire::RxFrame TxRing::Backlog::pop() {
  const uint8_t* first = storage_->data() + start_;
  const auto label = load<Label>(first);
  start_ += sizeof label + label.size;
  return {first + sizeof label, label.size, label.stripped_vlan};
}

void TxRing::wake_reader() {
  if (!ring_.must_wake()) return;
  ++counters_.ring_wakeups;
  // If the socket is full, that wakes the reader just as well.
  socket_.send(bytes_of(uint8_t{}));
}

void TxRing::tend(Time now) {
  if (ring_.has_room()) {
    full_since_ = kNever;
    if (backlog_.empty()) return;
    while (!backlog_.empty() && ring_.has_room()) {
      const wire::RxFrame frame = backlog_.pop();
      ring_.write(frame.bytes(), frame.stripped_vlan);
    }
    return wake_reader();
  }
  full_since_ = std::min(full_since_, now);
  if (now - full_since_ < kPatience) return;
  stalled_ = true;
  full_since_ = kNever;
  ++counters_.ring_stalls;
  for (; !backlog_.empty(); backlog_.pop()) ++counters_.ring_drops;
}

void TxRing::tell(const Note& note) {
  constexpr size_t kMostNotes = 16'384;
  // A stopped process would otherwise collect the same news again and again.
  const bool is_repeat = !notes_.empty() && notes_.back() == note;
  if (!is_repeat && notes_.size() < kMostNotes) notes_.push_back(note);
}

bool TxRing::send_notes() {
  while (!notes_.empty() && socket_.send(notes_.front()) != Socket::Result::later) {
    notes_.pop_front();
  }
  return notes_.empty();
}

}  // namespace uroce::rings
