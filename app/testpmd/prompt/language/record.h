// A thing as named fields. That one form is shown, read by $NAME.FIELD and judged by `expect`.
#pragma once

#include "app/testpmd/prompt/language/command.h"

namespace uroce::testpmd::prompt {

struct Field {
  std::string name;
  /// As it is shown, and may be typed.
  std::string text;
  uint64_t number = 0;
};

struct Record {
  std::vector<Field> fields;

  Record& add(std::string_view name, uint64_t number);
  Record& add_hex(std::string_view name, uint64_t number);
  Record& add_choice(std::string_view name, uint64_t number, Choices choices);
  Record& add_text(std::string_view name, std::string_view text);

  [[nodiscard]] const Field* find(std::string_view name) const;
  /// Throws an Error that suggests another.
  [[nodiscard]] const Field& at(std::string_view name) const;

  [[nodiscard]] std::string as_line() const;
  /// A line for each field.
  [[nodiscard]] std::string as_list() const;

  /// The first of the call's conditions that does not hold, in words; or nothing.
  [[nodiscard]] std::string mismatch(const Call& call) const;
};

bool holds(uint64_t left, Relation relation, uint64_t right);
std::string hex(uint64_t number);

}  // namespace uroce::testpmd::prompt
