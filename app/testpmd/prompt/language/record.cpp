#include "app/testpmd/prompt/language/record.h"

#include <algorithm>
#include <array>
#include <charconv>

#include "roce/base/error.h"

namespace uroce::testpmd::prompt {
namespace {

bool meets(const Field& field, const Argument& condition) {
  if (condition.relation > Relation::kUnequal) {
    return holds(field.number, condition.relation, condition.numbers.front());
  }
  const bool equal = condition.numbers.empty()
                         ? keyword(field.text) == keyword(condition.text)
                         : std::ranges::count(condition.numbers, field.number) != 0;
  return equal == (condition.relation == Relation::kEqual);
}

}  // namespace

bool holds(uint64_t left, Relation relation, uint64_t right) {
  const std::array outcomes{left == right, left != right,  (left < right),
                            left <= right, (left > right), left >= right};
  return outcomes.at(static_cast<size_t>(relation));
}

std::string hex(uint64_t number) {
  std::array<char, 16> digits{};
  return "0x" +
         std::string(digits.data(), std::to_chars(digits.begin(), digits.end(), number, 16).ptr);
}

Record& Record::add(std::string_view name, uint64_t number) {
  fields.push_back({std::string(name), std::to_string(number), number});
  return *this;
}

Record& Record::add_hex(std::string_view name, uint64_t number) {
  fields.push_back({std::string(name), hex(number), number});
  return *this;
}

Record& Record::add_choice(std::string_view name, uint64_t number, Choices choices) {
  fields.push_back({std::string(name), name_of(choices, number), number});
  return *this;
}

Record& Record::add_text(std::string_view name, std::string_view text) {
  fields.push_back({std::string(name), std::string(text)});
  return *this;
}

const Field* Record::find(std::string_view name) const {
  const auto found = std::ranges::find(fields, name, &Field::name);
  return found == fields.end() ? nullptr : &*found;
}

const Field& Record::at(std::string_view name) const {
  if (const Field* field = find(name)) return *field;
  if (const Field* field = find(keyword(name))) return *field;
  Words names;
  for (const Field& field : fields) names.push_back(field.name);
  refuse(ENOENT, "there is no field ", quote(name), suggestion(name, names));
}

std::string Record::as_line() const {
  std::string line;
  for (const Field& field : fields) {
    const char* mark = field.text.find(' ') == std::string::npos ? "" : "\"";
    line += text(line.empty() ? "" : " ", field.name, " ", mark, field.text, mark);
  }
  return line;
}

std::string Record::as_list() const {
  size_t width = 0;
  for (const Field& field : fields) width = std::max(width, field.name.size());
  std::string list;
  for (const Field& field : fields) {
    list +=
        text("  ", field.name, std::string(width + 2 - field.name.size(), ' '), field.text, "\n");
  }
  return list;
}

std::string Record::mismatch(const Call& call) const {
  for (const Argument& condition : call.arguments) {
    if (!condition.parameter.compares) continue;
    const std::string_view name = condition.parameter.name;
    const Field* field = find(name);
    if (field == nullptr) return text("it has no ", name);
    if (meets(*field, condition)) continue;
    const auto relation = static_cast<uint64_t>(condition.relation);
    return text(name, " is ", field->text, ", not ",
                relation == 0 ? "" : name_of(relations(), relation) + " ", condition.text);
  }
  return {};
}

}  // namespace uroce::testpmd::prompt
