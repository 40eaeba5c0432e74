#include "roce/resource/split_word.h"

#include <algorithm>
#include <new>

#include "roce/wire/sack.h"

namespace uroce::roce {
namespace {

size_t offset_in_word(const uint8_t* address) { return reinterpret_cast<uintptr_t>(address) % 8; }

}  // namespace

[[gnu::noinline]] bool SplitWord::place_unaligned(uint8_t* to, Bytes from, size_t before,
                                                  bool continues) {
  const size_t offset = offset_in_word(to);
  if (const size_t held = std::min(offset, before); held != 0) {
    const size_t rest = std::min(kSize - offset, from.size());
    std::copy_n(from.data(), rest, &bytes_[offset]);
    if (!memory::place(to - held, {&bytes_[offset - held], held + rest})) return false;
    to += rest;
    from = from.subspan(rest);
  }
  if (continues) {
    const size_t end = offset_in_word(to + from.size());
    const size_t kept = std::min(end, from.size());
    std::ranges::copy(from.last(kept), &bytes_[end - kept]);
    from = from.first(from.size() - kept);
  }
  return memory::place(to, from);
}

[[gnu::noinline]] std::unique_ptr<SplitWordCache> SplitWordCache::make() noexcept {
  try {
    return std::make_unique<SplitWordCache>();
  } catch (const std::bad_alloc&) {
    return nullptr;
  }
}

[[gnu::noinline]] bool SplitWordCache::copy(uint8_t* to, Bytes payload, Psn psn, bool continues,
                                            Bytes readable) {
  const size_t offset = offset_in_word(payload.data());
  const size_t head = std::min(8 - offset, payload.size());
  const size_t tail = continues ? offset : 0;
  const Entry* first = find_or_read(psn, payload.data(), readable);
  if (first == nullptr) return false;
  std::copy_n(&first->bytes[offset], head, to);
  if (!memory::copy(to + head, payload.subspan(head, payload.size() - head - tail))) return false;
  if (tail != 0) {
    const Entry* last = find_or_read(psn + 1, payload.data() + payload.size(), readable);
    if (last == nullptr) return false;
    std::copy_n(last->bytes.data(), tail, to + payload.size() - tail);
  }
  return true;
}

[[gnu::noinline]] void SplitWordCache::forget_after(Psn psn) {
  for (Entry& entry : entries_) {
    if (entry.psn - psn > 0) entry.word = nullptr;
  }
}

/// Null if the memory faults. The word may reach past the part. Its address must match,
/// so those bytes go only to a request that has the right to them.
const SplitWordCache::Entry* SplitWordCache::find_or_read(Psn psn, const uint8_t* start,
                                                          Bytes readable) {
  make_room_for(psn);
  const uint8_t* const word = start - offset_in_word(start);
  Entry& entry = slot_of(psn);
  if (is_live(entry) && entry.psn == psn && entry.word == word) return &entry;
  entry = {.psn = psn, .era = era_};
  const Bytes from(std::max(word, readable.data()),
                   std::min(word + 8, readable.data() + readable.size()));
  if (!memory::copy(&entry.bytes[offset_in_word(from.data())], from)) return nullptr;
  entry.word = word;
  return &entry;
}

/// Grows the table until no other word has the slot. Past the limit, that word is given up.
void SplitWordCache::make_room_for(Psn psn) {
  while (is_live(slot_of(psn)) && slot_of(psn).psn != psn &&
         entries_.size() < wire::kSplitWordReach) {
    std::vector<Entry> other;
    try {
      other.resize(2 * entries_.size());
    } catch (const std::bad_alloc&) {
      return;
    }
    entries_.swap(other);
    for (const Entry& entry : other) {
      if (is_live(entry)) slot_of(entry.psn) = entry;
    }
  }
}

}  // namespace uroce::roce
