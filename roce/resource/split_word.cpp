#include "roce/resource/split_word.h"

#include <algorithm>

namespace uroce::roce {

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

}  // namespace uroce::roce
