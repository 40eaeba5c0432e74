// Hints for the parts of a compound condition, which [[likely]] does not reach.
#pragma once

namespace uroce {

[[gnu::always_inline]] constexpr bool usually(bool condition) {
  return __builtin_expect(static_cast<long>(condition), 1) != 0;
}
[[gnu::always_inline]] constexpr bool seldom(bool condition) {
  return __builtin_expect(static_cast<long>(condition), 0) != 0;
}

}  // namespace uroce
