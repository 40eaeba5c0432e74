// Values as people write them. Each function throws an Error that says what it expected.
#pragma once

#include <chrono>

#include "app/common/words.h"

namespace uroce::app {

/// Decimal, or hexadecimal after 0x.
uint64_t parse_number(std::string_view word, uint64_t least, uint64_t most);

/// A number with an optional binary unit: 1536, 1.5k, 1.5KiB and 0x600 are all the same.
uint64_t parse_size(std::string_view word, uint64_t least, uint64_t most);

/// A list of sizes. An item such as 64..1k or 64-1k is a range in doubling steps.
std::vector<uint32_t> parse_sizes(std::string_view list, uint32_t least, uint32_t most);

/// Seconds, unless the unit is us, ms, min or h.
std::chrono::nanoseconds parse_duration(std::string_view word, uint64_t least_us = 1000);

/// 0.01 or 1%.
double parse_probability(std::string_view word);

struct RateLimit {
  double per_second = 0;
  bool counts_bits = false;
};

/// 2Gbps or 2Gb/s for bits, and 100kmsg/s or 100k/s for messages. The prefixes are decimal.
RateLimit parse_rate(std::string_view word);

/// The value of the choice that has this name, in any letter case.
uint64_t parse_choice(std::string_view word, Choices choices);

/// The items between commas, less the blanks around them. Refuses a list such as 65,536, which
/// reads as one number. An empty item is kept, for its parser to refuse.
std::vector<std::string_view> split_list(std::string_view list);

}  // namespace uroce::app
