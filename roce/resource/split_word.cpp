#include "roce/resource/split_word.h"

#include <algorithm>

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

[[gnu::noinline]] void SplitWordCache::reserve(std::unique_ptr<SplitWordCache>& cache,
                                               size_t packets) noexcept {
  constexpr size_t kMostEntries = 8192;
  const size_t size = std::bit_ceil(std::min(packets, kMostEntries));
  if (cache != nullptr && size <= cache->entries_.size()) return;
  try {
    auto larger = std::make_unique<SplitWordCache>();
    larger->entries_.resize(size);
    if (cache != nullptr) {
      larger->next_ = cache->next_;
      for (const Entry& entry : cache->entries_) {
        if (entry.number != 0) larger->slot_of(entry.number) = entry;
      }
    }
    cache = std::move(larger);
  } catch (const std::bad_alloc&) {
    return;
  }
}

[[gnu::noinline]] bool SplitWordCache::copy(uint8_t* to, Bytes payload, uint64_t number,
                                            Bytes whole) {
  const uint8_t* const end = payload.data() + payload.size();
  const size_t offset = offset_in_word(payload.data());
  const size_t head = payload.data() == whole.data() ? 0 : std::min(8 - offset, payload.size());
  const size_t tail = end == whole.data() + whole.size() ? 0 : offset;
  if (head != 0) {
    const Entry* first = find_or_read(number, payload.data(), whole);
    if (first == nullptr) return false;
    std::copy_n(&first->bytes[offset], head, to);
  }
  if (!memory::copy(to + head, payload.subspan(head, payload.size() - head - tail))) return false;
  if (tail != 0) {
    const Entry* last = find_or_read(number + 1, end, whole);
    if (last == nullptr) return false;
    std::copy_n(last->bytes.data(), tail, to + payload.size() - tail);
  }
  return true;
}

/// Null if the memory faults.
const SplitWordCache::Entry* SplitWordCache::find_or_read(uint64_t number, const uint8_t* start,
                                                          Bytes whole) {
  Entry& entry = slot_of(number);
  if (entry.number == number) return &entry;
  const Bytes rest(start - offset_in_word(start), whole.data() + whole.size());
  const bool is_read =
      memory::copy(entry.bytes.data(), rest.first(std::min<size_t>(rest.size(), 8)));
  entry.number = is_read ? number : 0;
  return is_read ? &entry : nullptr;
}

}  // namespace uroce::roce
