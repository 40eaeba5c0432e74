// A file descriptor that closes itself, and the failures of system calls.
#pragma once

#include <sys/socket.h>
#include <unistd.h>

#include <system_error>
#include <utility>

#include "roce/base/error.h"

namespace uroce {

inline std::string describe_errno(int code) { return std::generic_category().message(code); }

/// Throws Error for the errno that a system call has just left.
template <class... Parts>
[[noreturn]] void refuse_with_errno(const Parts&... what) {
  const int code = errno;
  refuse(code, what..., ": ", describe_errno(code));
}

class Descriptor {
 public:
  Descriptor() = default;
  explicit Descriptor(int number) : number_(number) {}
  Descriptor(Descriptor&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
  Descriptor& operator=(Descriptor&& other) noexcept {
    std::swap(number_, other.number_);
    return *this;
  }
  ~Descriptor() {
    if (is_open()) close(number_);
  }

  [[nodiscard]] bool is_open() const { return number_ >= 0; }
  [[nodiscard]] int get() const { return number_; }

 private:
  int number_ = -1;
};

/// Takes the result of a system call that opens a descriptor. Throws Error if it failed.
/// No other argument may allocate: it might throw once the descriptor is open and has no owner.
template <class... Parts>
Descriptor opened(int result, const Parts&... what) {
  if (result < 0) refuse_with_errno(what...);
  return Descriptor(result);
}

/// Returns whether it worked.
template <class T>
bool set_socket_option(int socket, int level, int name, const T& value) {
  return setsockopt(socket, level, name, &value, sizeof value) == 0;
}

}  // namespace uroce
