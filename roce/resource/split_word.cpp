#include "roce/resource/split_word.h"

#include <algorithm>
#include <new>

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

[[gnu::noinline]] bool SplitWordCache::Read::copy(uint8_t* to, Psn psn, Bytes payload) {
  const size_t index = psn.since(psns_.first);
  const size_t offset = offset_in_word(payload.data());
  if (index != 0) {
    const Word* first = find_or_read(index - 1);
    if (first == nullptr) return false;
    const size_t head = std::min(first->size() - offset, payload.size());
    to = std::copy_n(&(*first)[offset], head, to);
    payload = payload.subspan(head);
  }
  const bool continues = index + 1 != psns_.count && payload.size() > offset;
  const size_t middle = payload.size() - (continues ? offset : 0);
  if (!memory::copy(to, payload.first(middle))) return false;
  if (!continues) return true;
  const Word* last = find_or_read(index);
  if (last != nullptr) std::copy_n(last->data(), offset, to + middle);
  return last != nullptr;
}

auto SplitWordCache::Read::find_or_read(size_t index) -> const Word* {
  // The room is reserved, and its pages are touched only as the packets leave.
  if (index >= words_.size()) words_.resize(index + 1);
  std::optional<Word>& saved = words_[index];
  if (!saved) {
    const Bytes rest = memory_.subspan((index + 1) * mtu_ - offset_in_word(memory_.data()));
    Word word{};
    if (!memory::copy(word.data(), rest.first(std::min(word.size(), rest.size())))) return nullptr;
    saved = word;
  }
  return &*saved;
}

[[gnu::noinline]] bool SplitWordCache::add(uint32_t number, PsnRange psns, Bytes memory,
                                           uint32_t mtu) noexcept try {
  Read read;
  read.number_ = number;
  read.mtu_ = mtu;
  read.psns_ = psns;
  read.memory_ = memory;
  read.words_.reserve(psns.count - 1);
  reads_.push_back(std::move(read));
  return true;
} catch (const std::bad_alloc&) {
  return false;
}

[[gnu::noinline]] auto SplitWordCache::find(Psn psn, const uint8_t* payload) -> Read* {
  const auto read =
      std::ranges::find_if(reads_, [&](const Read& any) { return any.has(psn, payload); });
  return read == reads_.end() ? nullptr : &*read;
}

[[gnu::noinline]] void SplitWordCache::remove(uint32_t oldest_number, PsnRange reused) {
  std::erase_if(reads_, [&](const Read& read) {
    return static_cast<int32_t>(read.number_ - oldest_number) < 0 ||
           read.psns_.first.since(reused.first) < reused.count ||
           reused.first.since(read.psns_.first) < read.psns_.count;
  });
}

[[gnu::noinline]] void SplitWordCache::forget_words_after(Psn psn) {
  for (Read& read : reads_) {
    if (read.psns_.first - psn > 0) read.words_.clear();
  }
}

}  // namespace uroce::roce
