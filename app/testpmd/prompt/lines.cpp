#include "app/testpmd/prompt/lines.h"

#include <algorithm>
#include <cstdint>
#include <utility>

#include "roce/wire/error.h"

namespace uroce::testpmd::prompt {
namespace {

constexpr size_t kLongestLine = 1 << 20;

void append_utf8(std::string& to, uint32_t unit) {
  const auto put = [&to](uint32_t byte) { to += static_cast<char>(byte); };
  if (unit < 0x80) return put(unit);
  if (unit < 0x800) {
    put(0xC0 | unit >> 6);
  } else {
    put(0xE0 | unit >> 12);
    put(0x80 | (unit >> 6 & 0x3F));
  }
  put(0x80 | (unit & 0x3F));
}

}  // namespace

void Lines::feed(std::string_view bytes) {
  undecoded_ += bytes;
  if (encoding_ == Encoding::kUnknown) {
    if (undecoded_.empty() || undecoded_ == "\xFF" || undecoded_ == "\xFE") return;
    encoding_ = Encoding::kUtf8;
    if (undecoded_.starts_with("\xFF\xFE")) encoding_ = Encoding::kUtf16Little;
    if (undecoded_.starts_with("\xFE\xFF")) encoding_ = Encoding::kUtf16Big;
  }
  decode();
}

void Lines::decode() {
  if (encoding_ == Encoding::kUtf8) {
    decoded_ += std::exchange(undecoded_, {});
    return;
  }
  const size_t high = encoding_ == Encoding::kUtf16Little ? 1 : 0;
  const auto byte = [this](size_t at) { return uint32_t{static_cast<uint8_t>(undecoded_[at])}; };
  size_t at = 0;
  for (; at + 1 < undecoded_.size(); at += 2) {
    append_utf8(decoded_, byte(at + high) << 8 | byte(at + 1 - high));
  }
  undecoded_.erase(0, at);
}

std::optional<std::string> Lines::next() {
  if (!decoded_.empty() && std::exchange(after_return_, false) && decoded_.front() == '\n') {
    decoded_.erase(0, 1);
  }
  const size_t end = std::min(decoded_.find_first_of("\r\n"), decoded_.size());
  if (end > kLongestLine) refuse(EINVAL, "line ", number_ + 1, " is too long for a script");
  if (end == decoded_.size() && (!finished_ || decoded_.empty())) return std::nullopt;
  std::string line = decoded_.substr(0, end);
  after_return_ = decoded_[end] == '\r';
  decoded_.erase(0, end + 1);
  ++number_;
  return line;
}

}  // namespace uroce::testpmd::prompt
