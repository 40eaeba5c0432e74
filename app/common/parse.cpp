#include "app/common/parse.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <charconv>
#include <optional>

#include "roce/base/error.h"

namespace uroce::app {
namespace {

struct Unit {
  std::string_view name;
  unsigned shift;
};

constexpr std::array<Unit, 11> kUnits{{{"", 0},
                                       {"b", 0},
                                       {"k", 10},
                                       {"kb", 10},
                                       {"kib", 10},
                                       {"m", 20},
                                       {"mb", 20},
                                       {"mib", 20},
                                       {"g", 30},
                                       {"gb", 30},
                                       {"gib", 30}}};

bool same_letters(std::string_view a, std::string_view b) {
  return std::ranges::equal(
      a, b, [](unsigned char x, unsigned char y) { return std::tolower(x) == std::tolower(y); });
}

/// Takes a number off the front of `rest`.
template <class Number, class... Base>
std::optional<Number> take(std::string_view& rest, Base... base) {
  Number value{};
  const auto [end, error] = std::from_chars(rest.data(), rest.data() + rest.size(), value, base...);
  if (error != std::errc{}) return std::nullopt;
  rest.remove_prefix(end - rest.data());
  return value;
}

std::optional<uint64_t> take_integer(std::string_view& rest) {
  if (!same_letters(rest.substr(0, 2), "0x")) return take<uint64_t>(rest, 10);
  rest.remove_prefix(2);
  return take<uint64_t>(rest, 16);
}

template <class... Parts>
[[noreturn]] void expected(std::string_view word, const Parts&... what) {
  refuse(EINVAL, "'", printable(word), "' is not ", what...);
}

}  // namespace

uint64_t parse_number(std::string_view word, uint64_t least, uint64_t most) {
  std::string_view rest = word;
  const auto value = take_integer(rest);
  if (!value || !rest.empty() || *value < least || *value > most) {
    expected(word, "a number from ", least, " to ", most);
  }
  return *value;
}

uint64_t parse_size(std::string_view word, uint64_t least, uint64_t most) {
  std::string_view rest = word;
  const auto value = take_integer(rest);
  const auto* unit =
      std::ranges::find_if(kUnits, [&](const Unit& each) { return same_letters(rest, each.name); });
  if (!value || unit == kUnits.end() || *value > most >> unit->shift ||
      *value << unit->shift < least) {
    expected(word, "a size from ", least, " to ", most, ", written like 4096, 4k, 4KiB or 0x1000");
  }
  return *value << unit->shift;
}

std::chrono::nanoseconds parse_duration(std::string_view word) {
  constexpr double kShortest = 1e-3;
  constexpr double kLongest = 1e9;
  std::string_view rest = word;
  double seconds = take<double>(rest).value_or(0);
  if (same_letters(rest, "ms")) {
    seconds /= 1000;
  } else if (!rest.empty() && !same_letters(rest, "s")) {
    seconds = 0;
  }
  const bool in_range = seconds >= kShortest && seconds <= kLongest;
  if (!in_range) expected(word, "a time from 1 ms to 10^9 s, written like 10, 0.5 or 200ms");
  return std::chrono::round<std::chrono::nanoseconds>(std::chrono::duration<double>(seconds));
}

double parse_probability(std::string_view word) {
  std::string_view rest = word;
  double value = take<double>(rest).value_or(-1);
  if (rest == "%") {
    value /= 100;
  } else if (!rest.empty()) {
    value = -1;
  }
  const bool in_range = value >= 0 && value <= 1;
  if (!in_range) expected(word, "a probability from 0 to 1, written like 0.01 or 1%");
  return value;
}

size_t parse_choice(std::string_view word, std::span<const std::string_view> choices) {
  std::string all;
  for (size_t index = 0; index < choices.size(); ++index) {
    if (same_letters(word, choices[index])) return index;
    all += text(index == 0 ? "" : ", ", choices[index]);
  }
  expected(word, "one of ", all);
}

std::vector<std::string_view> split_list(std::string_view list) {
  std::vector<std::string_view> items;
  for (size_t comma = list.find(','); comma != std::string_view::npos; comma = list.find(',')) {
    items.push_back(list.substr(0, comma));
    list.remove_prefix(comma + 1);
  }
  items.push_back(list);
  return items;
}

std::string printable(std::string_view foreign) {
  std::string safe(foreign);
  std::ranges::replace_if(safe, [](unsigned char byte) { return byte < ' ' || byte > '~'; }, '?');
  return safe;
}

}  // namespace uroce::app
