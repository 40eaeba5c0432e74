// Named fields. This one form is printed as text or JSON, read by $NAME.FIELD, and judged by
// `expect`.
#pragma once

#include <array>

#include "app/common/parse.h"

namespace uroce::testpmd {

using app::Choice, app::Choices, app::Words;
using app::join, app::keyword, app::lower_case, app::name_of, app::names_of, app::quote;

/// The choices for consecutive values, starting at `first`.
template <class... Names>
constexpr std::array<Choice, sizeof...(Names)> numbered(uint64_t first, Names... names) {
  return {{{names, first++}...}};
}

struct Field {
  std::string name;
  /// As it is shown, and may be typed.
  std::string text;
  uint64_t number = 0;
  /// Which of the two JSON gets. A real number is only in the text.
  enum class Type : uint8_t { kInteger, kReal, kText } type = Type::kInteger;
};

struct Record {
  std::vector<Field> fields;

  Record& add(std::string_view name, uint64_t number);
  Record& add_hex(std::string_view name, uint64_t number);
  Record& add_real(std::string_view name, double number, int decimals);
  Record& add_choice(std::string_view name, uint64_t number, Choices choices);
  Record& add_text(std::string_view name, std::string_view words);
  Record& append(Field field);

  [[nodiscard]] const Field* find(std::string_view name) const;
  /// Throws an Error that suggests another name.
  [[nodiscard]] const Field& at(std::string_view name) const;
  /// What each counter has gained. One that is lower than `before` has restarted from zero.
  [[nodiscard]] Record since(const Record& before) const;

  [[nodiscard]] std::string as_line() const;
  /// A line for each field.
  [[nodiscard]] std::string as_list() const;
};

}  // namespace uroce::testpmd
