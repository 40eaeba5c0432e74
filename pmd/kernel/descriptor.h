// A file descriptor that closes itself, and the failures of system calls.
#pragma once

#include <fcntl.h>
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

class Descriptor;

/// Only the drop-in library defines this. It learns which descriptors are its own, to protect them
/// from a program that closes or replaces every descriptor. A null `owner` ends the protection.
[[gnu::weak, gnu::visibility("hidden")]] void set_descriptor_owner(int number,
                                                                   Descriptor* owner) noexcept;

class Descriptor {
 public:
  Descriptor() = default;
  explicit Descriptor(int number) : number_(number) {
    // A program that has closed a standard stream still prints to it, and expects to reopen it.
    if (is_open() && number <= STDERR_FILENO && renumber()) close(number);
    set_owner(this);
  }
  Descriptor(Descriptor&& other) noexcept : number_(std::exchange(other.number_, -1)) {
    set_owner(this);
  }
  Descriptor& operator=(Descriptor&& other) noexcept {
    std::swap(number_, other.number_);
    set_owner(this);
    other.set_owner(&other);
    return *this;
  }
  ~Descriptor() {
    set_owner(nullptr);
    if (is_open()) close(number_);
  }

  [[nodiscard]] bool is_open() const { return number_ >= 0; }
  [[nodiscard]] int get() const { return number_; }

  /// Moves to a duplicate, and leaves the old number for the caller to close. False, with errno
  /// set, if no number is free.
  bool renumber() noexcept {
    const int duplicate = fcntl(number_, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    if (duplicate < 0) return false;
    set_owner(nullptr);
    number_ = duplicate;
    set_owner(this);
    return true;
  }

  /// Puts the file that `open` returns under the same number. The old file is closed first, so
  /// this works at the limit on descriptors, but only while no other thread opens any.
  void reopen(auto&& open) noexcept {
    set_owner(nullptr);
    close(number_);
    if (const int fresh = open(); fresh != number_) {
      dup3(fresh, number_, O_CLOEXEC);
      close(fresh);
    }
    set_owner(this);
  }

 private:
  void set_owner(Descriptor* owner) const noexcept {
    if (set_descriptor_owner != nullptr && is_open()) set_descriptor_owner(number_, owner);
  }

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
