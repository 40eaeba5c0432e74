// Cuts a script into lines, however an editor saved it.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace uroce::testpmd::prompt {

/// Takes UTF-8, or UTF-16 behind a byte order mark. A line ends at LF, CRLF or CR.
class Lines {
 public:
  void feed(std::string_view bytes);
  /// There are no more bytes, so what is left is the last line.
  void finish() { finished_ = true; }
  [[nodiscard]] bool finished() const { return finished_; }

  /// Nothing if it needs more bytes. Throws Error if a line is absurdly long.
  std::optional<std::string> next();
  /// Of the last line that next() gave, counting from 1.
  [[nodiscard]] size_t number() const { return number_; }

 private:
  enum class Encoding : uint8_t { kUnknown, kUtf8, kUtf16Little, kUtf16Big };

  void decode();

  Encoding encoding_ = Encoding::kUnknown;
  std::string undecoded_;
  std::string decoded_;
  size_t number_ = 0;
  bool after_return_ = false;
  bool finished_ = false;
};

}  // namespace uroce::testpmd::prompt
