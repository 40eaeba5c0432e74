// An owned file descriptor.
#pragma once

#include <unistd.h>

#include <system_error>
#include <utility>

#include "roce/wire/error.h"

namespace uroce::lib {

/// Throws Error for the errno that a system call has just left.
template <class... Parts>
[[noreturn]] void refuse_with_errno(const Parts&... what) {
  const int code = errno;
  refuse(code, what..., ": ", std::generic_category().message(code));
}

class Descriptor {
 public:
  Descriptor() = default;
  /// Takes the result of a system call, and throws Error, naming `what`, if that failed.
  Descriptor(int fd, std::string_view what) : fd_(fd) {
    if (fd < 0) refuse_with_errno(what);
  }
  Descriptor(Descriptor&& other) noexcept : fd_(std::exchange(other.fd_, -1)) {}
  Descriptor& operator=(Descriptor&& other) noexcept {
    std::swap(fd_, other.fd_);
    return *this;
  }
  ~Descriptor() {
    if (fd_ >= 0) close(fd_);
  }

  [[nodiscard]] int get() const { return fd_; }

 private:
  int fd_ = -1;
};

}  // namespace uroce::lib
