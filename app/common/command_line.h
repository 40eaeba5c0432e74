// Options as tables, so that programs can share some and only one file compiles the parser.
#pragma once

#include <functional>
#include <limits>
#include <set>

#include "app/common/parse.h"

namespace uroce::app {

/// Takes an option's value, which is empty for a flag. Throws Error if it is bad.
using Setter = std::function<void(std::string_view)>;

struct Option {
  std::string name;
  /// What the help calls the value. Empty for a flag.
  std::string value;
  std::string help;
  Setter set;
};

struct OptionGroup {
  std::string title;
  std::vector<Option> options;
};

struct Program {
  std::string name;
  /// What follows the name in the usage line.
  std::string synopsis;
  std::string description;
  std::vector<OptionGroup> groups;
};

using OptionNames = std::set<std::string, std::less<>>;

/// Calls the setters, and returns the names of the options that were given; or nothing, having
/// answered --help or --version. Throws Error.
std::optional<OptionNames> parse_command_line(const Program& program,
                                              std::span<const std::string> arguments);

/// The program's option that `argument` names or misspells, with or without "=value".
std::optional<std::string> nearest_option(const Program& program, std::string_view argument);

template <class Number>
Setter set_number(Number& field, uint64_t least = 0,
                  uint64_t most = std::numeric_limits<Number>::max()) {
  return [&field, least, most](std::string_view word) {
    field = static_cast<Number>(parse_number(word, least, most));
  };
}

template <class Number>
Setter set_size(Number& field, uint64_t least = 0,
                uint64_t most = std::numeric_limits<Number>::max()) {
  return [&field, least, most](std::string_view word) {
    field = static_cast<Number>(parse_size(word, least, most));
  };
}

/// The setter stores `value`, or the opposite if it is given "off".
Setter set_flag(bool& field, bool value = true);
Setter set_text(std::string& field);
/// Each use of the option adds to a list with commas between its items.
Setter add_to_list(std::string& list);

}  // namespace uroce::app
