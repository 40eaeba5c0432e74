// Tests that register themselves with CUnit, and checks that print the values that they saw.
//
// A test program runs all its tests, or those whose names contain one of its arguments, and
// reports in TAP.
#pragma once

#include <string>
#include <string_view>
#include <type_traits>
#include <utility>

#include "roce/base/error.h"

namespace uroce::test {

bool add_test(const char* name, void (*body)()) noexcept;

/// Fails the running test and leaves it by an exception, so that its objects are destroyed.
[[noreturn]] void fail(const std::string& message, const char* file = __builtin_FILE(),
                       int line = __builtin_LINE());

/// Leaves the running test, which then counts as skipped.
[[noreturn]] void skip(const std::string& reason);

/// While one lives, a failure also prints its text: a seed, or the row of a table.
class Note {
 public:
  template <class... Parts>
  explicit Note(const Parts&... parts) {
    push(text(parts...));
  }
  Note(const Note&) = delete;
  Note& operator=(const Note&) = delete;
  ~Note();

 private:
  static void push(std::string note);
};

template <class T>
std::string show(const T& value) {
  using std::to_string;
  if constexpr (std::is_null_pointer_v<T>) {
    return "null";
  } else if constexpr (std::is_enum_v<T> || std::is_convertible_v<T, std::string_view> ||
                       requires { to_string(value); }) {
    return text(value);
  } else if constexpr (requires { text(value.count()); }) {
    return text(value.count());
  } else if constexpr (requires { text(value.value()); }) {
    return text(value.value());
  } else {
    return "another value";
  }
}

template <class A, class B>
bool same(const A& a, const B& b) {
  if constexpr (std::is_integral_v<A> && std::is_integral_v<B>) {
    return std::cmp_equal(+a, +b);
  } else {
    return a == b;
  }
}

template <class Actual, class Expected>
void check_equal(const Actual& actual, const Expected& expected, const char* expression,
                 const char* file = __builtin_FILE(), int line = __builtin_LINE()) {
  if (same(actual, expected)) return;
  fail(text(expression, " is ", show(actual), ", not ", show(expected)), file, line);
}

inline void check(bool holds, const char* expression, const char* file = __builtin_FILE(),
                  int line = __builtin_LINE()) {
  if (!holds) fail(expression, file, line);
}

}  // namespace uroce::test

#define TEST(name)                                                                               \
  static void test_##name();                                                                     \
  [[maybe_unused]] static const bool added_##name = ::uroce::test::add_test(#name, test_##name); \
  static void test_##name()

#define CHECK(...) ::uroce::test::check(static_cast<bool>(__VA_ARGS__), #__VA_ARGS__)
#define CHECK_EQ(actual, ...) ::uroce::test::check_equal((actual), (__VA_ARGS__), #actual)
