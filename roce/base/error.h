// How the control path refuses a request. The data path never throws.
#pragma once

#include <cerrno>
#include <initializer_list>
#include <stdexcept>
#include <string>
#include <string_view>
#include <type_traits>

namespace uroce {

/// Refers to one argument of text(). Erasing its type keeps each of the many calls small.
class TextPart {
 public:
  explicit TextPart(const char* part) : part_(part), append_(append_characters) {}
  template <class Part>
    requires(!std::is_array_v<Part>)
  explicit TextPart(const Part& part)
      : part_(static_cast<const void*>(&part)), append_(append<Part>) {}

  [[gnu::noinline]] static std::string join(std::initializer_list<TextPart> parts) {
    std::string joined;
    for (const TextPart& each : parts) each.append_(joined, each.part_);
    return joined;
  }

 private:
  static void append_characters(std::string& joined, const void* part) {
    joined += static_cast<const char*>(part);
  }

  template <class Part>
  static void append(std::string& joined, const void* erased) {
    using std::to_string;
    const Part& part = *static_cast<const Part*>(erased);
    if constexpr (std::is_convertible_v<Part, std::string_view>) {
      joined += part;
    } else if constexpr (std::is_enum_v<Part>) {
      joined += to_string(static_cast<std::underlying_type_t<Part>>(part));
    } else {
      joined += to_string(part);
    }
  }

  const void* part_;
  void (*append_)(std::string& joined, const void* part);
};

/// Joins strings, numbers and anything with a to_string() into one message.
template <class... Parts>
[[nodiscard]] std::string text(const Parts&... parts) {
  return TextPart::join({TextPart(parts)...});
}

/// An errno, with a message that names the cause and, where there is one, the remedy.
class Error : public std::runtime_error {
 public:
  Error(int code, const std::string& message) : std::runtime_error(message), code_(code) {}
  [[nodiscard]] int code() const { return code_; }

 private:
  int code_;
};

template <class... Parts>
[[noreturn, gnu::cold]] void refuse(int code, const Parts&... parts) {
  throw Error(code, text(parts...));
}

}  // namespace uroce
