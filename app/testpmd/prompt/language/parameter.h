// What a command takes, and the values that it is given.
#pragma once

#include "app/testpmd/base/clock.h"
#include "app/testpmd/prompt/language/words.h"
#include "roce/wire/ids.h"

namespace uroce::testpmd::prompt {

enum class Kind : uint8_t {
  kFlag,
  kNumber,
  kChoice,
  /// A number that may have a fraction.
  kReal,
  kTime,
  kProbability,
  kAddress,
  kMac,
  kBytes,
  kKeyword,
  kName,
  kText,
  /// All the words that are left.
  kRest,
};

struct Parameter {
  std::string_view name;
  Kind kind = Kind::kFlag;
  /// What the help calls the value. Completion offers the objects of that name, such as QP.
  std::string_view placeholder;
  std::string_view help;
  /// The largest number. A choice takes numbers too if this is not 0.
  uint64_t most = 0;
  Choices choices;
  /// It takes several values, with commas between them.
  bool list = false;
  /// It is a condition, whose value may follow a relation such as >=.
  bool compares = false;
  /// It may be left out. Only the last operands of a command are optional.
  bool optional = false;
};

using Parameters = std::vector<Parameter>;

inline Parameter value(std::string_view name, Kind kind, std::string_view help = {},
                       uint64_t most = 0) {
  constexpr std::array<std::string_view, 13> kPlaceholders{
      "", "N", "", "X", "TIME", "P", "ADDR", "MAC", "HEX", "WORD", "NAME", "TEXT", "TEXT..."};
  return {name, kind, kPlaceholders.at(static_cast<size_t>(kind)), help, most};
}
inline Parameter flag(std::string_view name, std::string_view help) {
  return value(name, Kind::kFlag, help);
}
inline Parameter number(std::string_view name, std::string_view help, uint64_t most = UINT32_MAX) {
  return value(name, Kind::kNumber, help, most);
}
inline Parameter choice(std::string_view name, Choices choices, std::string_view help = {},
                        uint64_t most = 0) {
  return {name, Kind::kChoice, {}, help, most, choices};
}
/// The name of something, which `placeholder` describes.
inline Parameter named(std::string_view name, std::string_view placeholder,
                       std::string_view help = {}) {
  return {name, Kind::kName, placeholder, help};
}
inline Parameter listed(Parameter parameter) {
  parameter.list = true;
  return parameter;
}
inline Parameter omissible(Parameter parameter) {
  parameter.optional = true;
  return parameter;
}
inline Parameters conditions(Parameters parameters) {
  for (Parameter& parameter : parameters) parameter.compares = parameter.list = true;
  return parameters;
}
inline Parameters operator+(Parameters first, const Parameters& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

enum class Relation : uint8_t { kEqual, kUnequal, kLess, kAtMost, kGreater, kAtLeast };

inline constexpr auto kRelations = numbered(0, "==", "!=", "<", "<=", ">", ">=");
inline constexpr std::array<Choice, 2> kOnOrOff{{{"on", 1}, {"off", 0}}};

bool holds(uint64_t left, Relation relation, uint64_t right);

struct Argument {
  Parameter parameter;
  Relation relation = Relation::kEqual;
  /// Names are in lower case, and addresses in their usual form.
  std::string text;
  /// The same for each item of a list.
  Words items;
  /// Of a number or a choice. A time is in nanoseconds, and a real number in millionths.
  std::vector<uint64_t> numbers;
  std::vector<uint8_t> bytes;
  double probability = 0;
};

/// Throws Error.
Argument parse_argument(const Parameter& parameter, std::string_view word);

/// Throws Error.
uint64_t parse_millionths(std::string_view word);

/// Sizes joined by +, - and *. The sum of a field of 24 bits or more wraps. Throws Error.
uint64_t parse_sum(std::string_view word, uint64_t most);

}  // namespace uroce::testpmd::prompt
