// How the control path refuses a request. The data path never throws.
#pragma once

#include <cerrno>
#include <stdexcept>
#include <string>
#include <string_view>
#include <type_traits>

namespace uroce {

/// Joins strings, numbers and anything with a to_string() into one message.
template <class... Parts>
[[nodiscard]] std::string text(const Parts&... parts) {
  std::string joined;
  const auto append = [&joined]<class Part>(const Part& part) {
    using std::to_string;
    if constexpr (std::is_convertible_v<Part, std::string_view>) {
      joined += part;
    } else if constexpr (std::is_enum_v<Part>) {
      joined += to_string(static_cast<std::underlying_type_t<Part>>(part));
    } else {
      joined += to_string(part);
    }
  };
  (append(parts), ...);
  return joined;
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
