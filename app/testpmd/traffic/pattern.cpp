#include "app/testpmd/traffic/pattern.h"

#include <endian.h>
#include <fmt/core.h>

#include "roce/base/error.h"
#include "roce/base/random.h"

namespace uroce::testpmd {
namespace {

constexpr uint64_t kWordStep = 0x9E3779B97F4A7C15;
constexpr size_t kWord = sizeof(uint64_t);

}  // namespace

Pattern::Pattern(uint64_t seed, uint32_t qp_index, uint64_t number)
    : first_word_(Random(Random(seed).next() + (uint64_t{qp_index} << 48) + number).next()),
      qp_index_(qp_index) {}

void Pattern::fill(MutableBytes bytes) const {
  const size_t words = bytes.size() / kWord;
  uint64_t word = first_word_;
  for (size_t index = 0; index < words; ++index, word += kWordStep) {
    store(&bytes[index * kWord], htole64(word));
  }
  for (size_t offset = words * kWord; offset < bytes.size(); ++offset) {
    bytes[offset] = byte_at(offset);
  }
}

void Pattern::check(Bytes bytes, uint64_t number) const {
  const size_t words = bytes.size() / kWord;
  uint64_t word = first_word_;
  uint64_t difference = 0;
  // No early exit, so that the loop is vectorised.
  for (size_t index = 0; index < words; ++index, word += kWordStep) {
    difference |= le64toh(load<uint64_t>(&bytes[index * kWord])) ^ word;
  }
  for (size_t offset = difference == 0 ? words * kWord : 0; offset < bytes.size(); ++offset) {
    if (bytes[offset] == byte_at(offset)) continue;
    fail_check(qp_index_, number,
               fmt::format("has {:#04x} at offset {}, not {:#04x}", bytes[offset], offset,
                           byte_at(offset)));
  }
}

uint8_t Pattern::byte_at(size_t offset) const {
  return (first_word_ + offset / kWord * kWordStep) >> (offset % kWord * 8);
}

void fail_check(uint32_t qp_index, uint64_t number, std::string_view fault) {
  refuse(EBADMSG, "the data check failed: message ", number, " of QP ", qp_index, " ", fault);
}

void check_length(const Plan& plan, uint32_t qp_index, uint64_t number, const ibv_wc& receive) {
  const uint32_t length = receive.byte_len - plan.grh_size();
  if (length != plan.size)
    fail_check(qp_index, number, text("has ", length, " bytes, not ", plan.size));
}

}  // namespace uroce::testpmd
