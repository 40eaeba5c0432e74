#include "test/support/objects.h"

#include <algorithm>

#include "roce/base/random.h"

namespace uroce::test {

std::vector<uint8_t> pattern(size_t size, uint64_t seed) {
  Random random(seed);
  constexpr size_t kWord = sizeof(uint64_t);
  const size_t words = (size + kWord - 1) / kWord;
  std::vector<uint8_t> bytes(words * kWord);
  uint8_t* const start = bytes.data();
  // No byte is zero, so each differs from a fresh buffer's.
  for (size_t i = 0; i < words; ++i) store(start + i * kWord, random.next() | 0x0101010101010101);
  bytes.resize(size);
  return bytes;
}

void Buffer::write(size_t offset, Bytes data) {
  CHECK(offset + data.size() <= bytes.size());
  std::ranges::copy(data, bytes.data() + offset);
}

bool Buffer::holds(size_t offset, Bytes data) const {
  return offset + data.size() <= bytes.size() &&
         std::ranges::equal(data, Bytes(bytes).subspan(offset, data.size()));
}

bool Buffer::is_zero() const {
  return std::ranges::all_of(bytes, [](uint8_t byte) { return byte == 0; });
}

}  // namespace uroce::test
