#include "app/common/parse.h"

#include <algorithm>
#include <array>
#include <bit>
#include <charconv>
#include <cmath>

#include "roce/base/error.h"

namespace uroce::app {
namespace {

/// Takes a number off the front of `rest`.
template <class Number, class... Format>
std::optional<Number> take(std::string_view& rest, Format... format) {
  Number value{};
  const auto [end, error] = std::from_chars(rest.begin(), rest.end(), value, format...);
  if (error != std::errc{}) return std::nullopt;
  rest.remove_prefix(end - rest.data());
  return value;
}

std::optional<uint64_t> take_integer(std::string_view& rest) {
  if (lower_case(rest.substr(0, 2)) != "0x") return take<uint64_t>(rest, 10);
  rest.remove_prefix(2);
  return take<uint64_t>(rest, 16);
}

std::string_view trimmed(std::string_view word) {
  word.remove_prefix(std::min(word.find_first_not_of(' '), word.size()));
  return word.substr(0, word.find_last_not_of(' ') + 1);
}

/// The factor of the unit that is called `name`, or 0 if there is none.
uint64_t factor_of(std::string_view name, std::initializer_list<Choice> units) {
  const auto* unit = std::ranges::find(units, lower_case(trimmed(name)), &Choice::name);
  return unit == units.end() ? 0 : unit->value;
}

/// A number times its unit. It is NaN, which fails every range check, if either is missing.
double scaled(std::string_view word, std::initializer_list<Choice> units) {
  const double value = take<double>(word).value_or(NAN);
  const uint64_t factor = factor_of(word, units);
  return factor == 0 ? NAN : value * static_cast<double>(factor);
}

/// 9,216 may be one number, but powers of two (64,512) and round numbers (100,200) are a list.
bool has_thousands_separators(std::span<const std::string_view> items) {
  uint64_t joined = 0;
  bool powers = true;
  bool round = true;
  for (std::string_view item : items) {
    if (joined == 0 ? item.size() > 3 : item.size() != 3) return false;
    if (joined != 0 && item.starts_with('0')) powers = round = false;
    const uint64_t value = take<uint64_t>(item).value_or(0);
    joined = joined * 1000 + value;
    if (joined == 0 || joined > UINT32_MAX || !item.empty()) return false;
    powers &= std::has_single_bit(value);
    round &= value % (value < 100 ? 10 : 100) == 0;
  }
  return items.size() > 1 && !powers && (!round || joined % 500 == 0);
}

template <class... Parts>
[[noreturn]] void expected(std::string_view word, const Parts&... what) {
  refuse(EINVAL, quote(word), " is not ", what...);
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
  constexpr uint64_t kK = 1024;
  constexpr uint64_t kM = kK * kK;
  constexpr uint64_t kG = kK * kM;
  std::string_view rest = word;
  const auto whole = take_integer(rest);
  const bool dotted = rest.starts_with('.');
  const double fraction = dotted ? take<double>(rest, std::chars_format::fixed).value_or(0) : 0;
  const uint64_t unit = factor_of(rest, {{"", 1},
                                         {"b", 1},
                                         {"k", kK},
                                         {"kb", kK},
                                         {"kib", kK},
                                         {"m", kM},
                                         {"mb", kM},
                                         {"mib", kM},
                                         {"g", kG},
                                         {"gb", kG},
                                         {"gib", kG}});
  const double extra = fraction * static_cast<double>(unit);
  const uint64_t size = whole.value_or(0) * unit + static_cast<uint64_t>(extra);
  // With no unit, 1.000 may mean a thousand.
  const bool exact = whole && unit > (dotted ? 1 : 0) && extra == std::floor(extra);
  if (!exact || *whole > most / unit || size < least || size > most) {
    expected(word, "a size from ", least, " to ", most,
             ", written like 4096, 4k, 1.5KiB or 0x1000");
  }
  return size;
}

std::vector<uint32_t> parse_sizes(std::string_view list, uint32_t least, uint32_t most) {
  std::vector<uint32_t> sizes;
  for (const std::string_view item : split_list(list)) {
    const size_t mark = std::min(item.find(".."), item.find('-', 1));
    uint64_t size = parse_size(item.substr(0, mark), least, most);
    uint64_t last = size;
    if (mark < item.size()) {
      last = parse_size(trimmed(item.substr(mark + (item[mark] == '-' ? 1 : 2))), size, most);
    }
    for (; size < last; size = std::max<uint64_t>(2 * size, 1)) sizes.push_back(size);
    sizes.push_back(last);
  }
  return sizes;
}

std::chrono::nanoseconds parse_duration(std::string_view word, uint64_t least_us) {
  constexpr uint64_t kS = 1'000'000;
  const double us = scaled(
      word, {{"", kS}, {"s", kS}, {"ms", 1000}, {"us", 1}, {"min", 60 * kS}, {"h", 3600 * kS}});
  if (us >= static_cast<double>(least_us) && us <= 1e15) {
    return std::chrono::nanoseconds(std::llround(us * 1000));
  }
  expected(word, "a time from ", least_us, " us to 10^9 s, written like 10, 0.5, 200ms or 2h");
}

double parse_probability(std::string_view word) {
  const double percent = scaled(word, {{"", 100}, {"%", 1}});
  if (percent >= 0 && percent <= 100) return percent / 100;
  expected(word, "a probability from 0 to 1, written like 0.01 or 1%");
}

RateLimit parse_rate(std::string_view word) {
  // A capital B means bytes, which would be wrong by a factor of eight.
  const bool bytes = word.ends_with("Bps") || word.ends_with("B/s");
  for (const std::string_view unit : {"bps", "b/s", "bit/s", "msg/s", "/s"}) {
    if (bytes || !lower_case(word).ends_with(unit)) continue;
    const double rate = scaled(word.substr(0, word.size() - unit.size()),
                               {{"", 1}, {"k", 1000}, {"m", 1'000'000}, {"g", 1'000'000'000}});
    if (rate > 0 && rate <= 1e15) return {rate, unit.starts_with('b')};
  }
  expected(word, "a rate of bits like 2Gbps or 500Mbps, or of messages like 1000/s or 1.5Mmsg/s");
}

uint64_t parse_choice(std::string_view word, Choices choices) {
  constexpr size_t kMostListed = 12;
  for (const Choice& choice : choices) {
    if (keyword(choice.name) == keyword(word)) return choice.value;
  }
  const Words names = names_of(choices);
  expected(word, names.size() > kMostListed ? "known" : text("one of ", join(names, ", ")),
           suggestion(word, names));
}

std::vector<std::string_view> split_list(std::string_view list) {
  std::vector<std::string_view> items;
  for (size_t from = 0; from <= list.size(); from += items.back().size() + 1) {
    items.push_back(list.substr(from, list.find(',', from) - from));
  }
  if (has_thousands_separators(items)) {
    refuse(EINVAL, quote(list),
           " may be one number or a list: for one number leave out the comma, ",
           "and for a list put a blank after it");
  }
  std::ranges::transform(items, items.begin(), trimmed);
  return items;
}

}  // namespace uroce::app
