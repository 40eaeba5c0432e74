#include "roce/resource/read_cache.h"

#include <algorithm>
#include <new>
#include <utility>

namespace uroce::roce {
namespace {

bool is_earlier(uint32_t number, uint32_t other) {
  return static_cast<int32_t>(number - other) < 0;
}

}  // namespace

[[gnu::noinline]] bool ReadCache::Read::copy(uint8_t* to, Psn psn, Bytes payload) {
  if (!request_.shares_words()) return fetch(to, payload);
  const size_t index = psn.since(request_.psns.first);
  const size_t offset = offset_in_word(payload.data());
  if (index != 0) {
    const Word* first = find_or_read(index - 1);
    if (first == nullptr) return false;
    const size_t head = std::min(first->size() - offset, payload.size());
    to = std::copy_n(&(*first)[offset], head, to);
    payload = payload.subspan(head);
  }
  const bool continues = index + 1 != request_.psns.count && payload.size() > offset;
  const size_t middle = payload.size() - (continues ? offset : 0);
  if (!fetch(to, payload.first(middle))) return false;
  if (!continues) return true;
  const Word* last = find_or_read(index);
  if (last != nullptr) std::copy_n(last->data(), offset, to + middle);
  return last != nullptr;
}

bool ReadCache::Read::fetch(uint8_t* to, Bytes piece) const {
  const size_t offset = piece.data() - request_.memory.data();
  // A part has its own RETH, and so may ask for more than the READ did.
  if (!has_copy() || offset + piece.size() > copy_.size()) return memory::copy(to, piece);
  std::copy_n(copy_.data() + offset, piece.size(), to);
  return true;
}

auto ReadCache::Read::find_or_read(size_t index) -> const Word* {
  // The room is reserved, and its pages are touched only as the packets leave.
  if (index >= words_.size()) words_.resize(index + 1);
  std::optional<Word>& saved = words_[index];
  if (!saved) {
    const Bytes memory = request_.memory;
    const Bytes rest = memory.subspan((index + 1) * request_.mtu - offset_in_word(memory.data()));
    Word word{};
    if (!fetch(word.data(), rest.first(std::min(word.size(), rest.size())))) return nullptr;
    saved = word;
  }
  return &*saved;
}

[[gnu::noinline]] bool ReadCache::add(const Request& request) noexcept try {
  Read read(request);
  if (request.shares_words()) read.words_.reserve(request.psns.count - 1);
  reads_.push_back(std::move(read));
  return true;
} catch (const std::bad_alloc&) {
  return false;
}

[[gnu::noinline]] auto ReadCache::find(Psn psn, const uint8_t* payload) -> Read* {
  const auto read =
      std::ranges::find_if(reads_, [&](const Read& any) { return any.has(psn, payload); });
  return read == reads_.end() ? nullptr : &*read;
}

auto ReadCache::restart(Psn psn) -> std::optional<Request> {
  for (Read& read : reads_) {
    if (read.request_.psns.first != psn || !read.request_.shares_words()) continue;
    if (std::exchange(read.is_stale_, false)) read.words_.clear();
    if (read.words_.empty()) return read.request_;
  }
  return std::nullopt;
}

[[gnu::noinline]] void ReadCache::remove(uint32_t oldest_number, PsnRange reused) {
  std::erase_if(reads_, [&](const Read& read) {
    const PsnRange psns = read.request_.psns;
    return is_earlier(read.request_.number, oldest_number) ||
           psns.first.since(reused.first) < reused.count ||
           reused.first.since(psns.first) < psns.count;
  });
}

void ReadCache::make_copy(const Request& request) noexcept try {
  Read* read = find(request.psns.first, request.memory.data());
  if (read == nullptr && add(request)) read = &reads_.back();
  if (read == nullptr || read->has_copy()) return;
  std::vector<uint8_t> copy(read->request_.memory.size());
  if (!memory::copy(copy.data(), read->request_.memory)) return;
  read->copy_ = std::move(copy);
  outdate_after(request.psns.first, request.psns.count == 1);
} catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): it is answered from the memory
}

void ReadCache::drop_copies_before(uint32_t number) {
  for (Read& read : reads_) {
    if (is_earlier(read.request_.number, number)) read.copy_ = std::vector<uint8_t>();
  }
}

[[gnu::noinline]] void ReadCache::outdate_after(Psn psn, bool is_short) {
  for (Read& read : reads_) {
    if (read.request_.psns.first - psn <= 0) continue;
    read.copy_ = std::vector<uint8_t>();
    read.is_stale_ |= is_short && !read.words_.empty();
  }
}

}  // namespace uroce::roce
