// Comparing, quoting and suggesting the words that a user types.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace uroce::app {

using Words = std::vector<std::string>;

struct Choice {
  std::string_view name;
  uint64_t value;
};

using Choices = std::span<const Choice>;

Words names_of(Choices choices);
/// The first name of the value, or else its digits.
std::string name_of(Choices choices, uint64_t value);

/// The spelling in which keywords are compared: lower case, with hyphens for underscores.
std::string keyword(std::string_view word);
std::string lower_case(std::string_view word);
std::string join(std::span<const std::string> words, std::string_view between = " ");

/// Text from outside, made safe for a terminal.
std::string printable(std::string_view foreign);
/// The same in quotes, and cut short if it is long.
std::string quote(std::string_view word);

/// The candidate that `word` misspells or abbreviates, if one is close enough.
std::optional<std::string> nearest(std::string_view word, std::span<const std::string> candidates);
/// ": did you mean 'x'?" for that candidate, or else `otherwise`.
std::string suggestion(std::string_view word, std::span<const std::string> candidates,
                       std::string_view otherwise = {});

}  // namespace uroce::app
