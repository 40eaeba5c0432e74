// Where C callers meet the C++ inside: errors become errnos, and structs may be of another release.
#pragma once

#include <algorithm>
#include <cstring>
#include <string_view>

#include "pmd/kernel/no_cancel.h"
#include "roce/base/error.h"

namespace uroce::lib {

/// Keeps `message` for uroce_last_error(), and sets errno to `code`, which it returns.
int note_error(int code, std::string_view message) noexcept;

/// As note_error(), and logs the message.
int report_error(int code, std::string_view message) noexcept;

/// For a catch block: report_error() with the exception's code and message.
int report_exception() noexcept;

/// For verbs that return 0 or an errno.
template <class Call>
int errno_of(Call&& call) noexcept {
  const NoCancel no_cancel;
  try {
    call();
    return 0;
  } catch (...) {
    return report_exception();
  }
}

/// For verbs that return 0, or -1 with errno set.
template <class Call>
int minus_one_on_error(Call&& call) noexcept {
  return errno_of(call) == 0 ? 0 : -1;
}

/// For verbs that return an object, or null with errno set.
template <class Call>
auto null_on_error(Call&& call) noexcept {
  decltype(call()) result = nullptr;
  errno_of([&] { result = call(); });
  return result;
}

template <class T>
T& required(T* pointer, std::string_view name) {
  if (pointer == nullptr) refuse(EINVAL, name, " is NULL");
  return *pointer;
}

template <class T>
void check_size(const T& given, std::string_view name) {
  constexpr size_t kLargestPlausible = 4096;
  if (given.size < sizeof given.size || given.size > kLargestPlausible) {
    refuse(EINVAL, name, ".size is ", given.size, ": set it to sizeof(struct ", name, ")");
  }
}

/// Reads a struct that starts with its size. Fields that the caller's release lacks are zero, as
/// is all of a null one. Fields that this release lacks must be zero.
template <class T>
T read_sized(const T* given, std::string_view name) {
  T ours{};
  if (given == nullptr) return ours;
  check_size(*given, name);
  const size_t known = std::min(given->size, sizeof ours);
  const auto* bytes = reinterpret_cast<const char*>(given);
  if (std::any_of(bytes + known, bytes + given->size, [](char byte) { return byte != 0; })) {
    refuse(EOPNOTSUPP, name, " sets fields of a later uroce than this one");
  }
  std::memcpy(&ours, given, known);
  return ours;
}

/// Fills the caller's `size` bytes with as much of `ours` as fits, and then zeros.
template <class T>
void copy_fitted(void* to, size_t size, const T& ours) {
  std::memset(to, 0, size);
  std::memcpy(to, &ours, std::min(size, sizeof ours));
}

/// Fills as much of a struct that starts with its size as the caller's release has.
template <class T>
void write_sized(T& given, T ours, std::string_view name) {
  static_assert(std::has_unique_object_representations_v<T>, "a later field could lie in padding");
  check_size(given, name);
  ours.size = given.size;
  copy_fitted(&given, ours.size, ours);
}

}  // namespace uroce::lib
