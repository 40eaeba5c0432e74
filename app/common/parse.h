// Values as people write them. Each function throws an Error that says what it expected.
#pragma once

#include <chrono>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace uroce::app {

/// Decimal, or hexadecimal after 0x.
uint64_t parse_number(std::string_view word, uint64_t least, uint64_t most);

/// A number with an optional binary unit: 64k, 64K, 64KiB and 0x10000 are all the same.
uint64_t parse_size(std::string_view word, uint64_t least, uint64_t most);

/// Seconds, or milliseconds before "ms". Never zero.
std::chrono::nanoseconds parse_duration(std::string_view word);

/// 0.01 or 1%.
double parse_probability(std::string_view word);

/// The index of `word` among `choices`, in any letter case.
size_t parse_choice(std::string_view word, std::span<const std::string_view> choices);

/// The items between commas. An empty one is kept, for its parser to refuse.
std::vector<std::string_view> split_list(std::string_view list);

/// Text from outside, made safe for a terminal.
std::string printable(std::string_view foreign);

}  // namespace uroce::app
