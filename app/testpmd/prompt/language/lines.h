// Cuts a script into lines, however an editor saved it.
#pragma once

#include <iconv.h>

#include <memory>
#include <optional>
#include <string>
#include <string_view>

namespace uroce::testpmd::prompt {

/// Takes UTF-8, or UTF-16 behind a byte order mark. A line ends at LF, CRLF or CR.
class Lines {
 public:
  void feed(std::string_view bytes);
  /// Feeds what one read() gives, or finishes at the end of the file. Throws Error.
  void read_from(int fd);
  /// There are no more bytes, so what is left is the last line.
  void finish() { finished_ = true; }
  [[nodiscard]] bool finished() const { return finished_; }

  /// Nothing if it needs more bytes. Throws Error if a line is over 1 MiB long, or is bad UTF-16.
  std::optional<std::string> next();
  /// Of the last line that next() gave, counting from 1.
  [[nodiscard]] size_t number() const { return number_; }

 private:
  std::string convert();

  bool began_ = false;
  bool is_garbled_ = false;
  std::unique_ptr<void, int (*)(iconv_t)> from_utf16_{nullptr, iconv_close};
  std::string undecoded_;
  std::string decoded_;
  size_t number_ = 0;
  bool after_return_ = false;
  bool finished_ = false;
};

}  // namespace uroce::testpmd::prompt
