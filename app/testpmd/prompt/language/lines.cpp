#include "app/testpmd/prompt/language/lines.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <utility>

#include "pmd/kernel/descriptor.h"

namespace uroce::testpmd::prompt {
namespace {

constexpr size_t kLongestLine = 1 << 20;
constexpr std::string_view kNotUtf16 = "the script cannot be read as UTF-16: save it as UTF-8";

}  // namespace

void Lines::feed(std::string_view bytes) {
  undecoded_ += bytes;
  if (!began_) {
    if (undecoded_.empty() || undecoded_ == "\xFF" || undecoded_ == "\xFE") return;
    began_ = true;
    if (undecoded_.starts_with("\xFF\xFE") || undecoded_.starts_with("\xFE\xFF")) {
      iconv_t converter = iconv_open("UTF-8", "UTF-16");
      if (std::bit_cast<intptr_t>(converter) == -1) refuse(ENOTSUP, kNotUtf16);
      from_utf16_.reset(converter);
    }
  }
  decoded_ += from_utf16_ ? convert() : std::exchange(undecoded_, {});
}

void Lines::read_from(int fd) {
  std::array<char, 4096> block{};
  const ssize_t size = read(fd, block.data(), block.size());
  if (size < 0) refuse_with_errno("cannot read it");
  feed({block.data(), static_cast<size_t>(size)});
  if (size == 0) finish();
}

std::string Lines::convert() {
  std::string converted(2 * undecoded_.size(), '\0');
  char* from = undecoded_.data();
  char* to = converted.data();
  size_t left = undecoded_.size();
  size_t room = converted.size();
  // A character that is cut short stays behind for the next bytes.
  is_garbled_ = iconv(from_utf16_.get(), &from, &left, &to, &room) == SIZE_MAX && errno == EILSEQ;
  undecoded_.erase(0, undecoded_.size() - left);
  converted.resize(converted.size() - room);
  return converted;
}

std::optional<std::string> Lines::next() {
  if (!decoded_.empty() && std::exchange(after_return_, false) && decoded_.front() == '\n') {
    decoded_.erase(0, 1);
  }
  const size_t end = std::min(decoded_.find_first_of("\r\n"), decoded_.size());
  if (end > kLongestLine) refuse(EINVAL, "the line is too long for a script");
  if (end == decoded_.size() && is_garbled_) refuse(EILSEQ, kNotUtf16);
  if (end == decoded_.size() && (!finished_ || decoded_.empty())) return std::nullopt;
  std::string line = decoded_.substr(0, end);
  after_return_ = decoded_[end] == '\r';
  decoded_.erase(0, end + 1);
  ++number_;
  return line;
}

}  // namespace uroce::testpmd::prompt
