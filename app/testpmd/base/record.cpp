#include "app/testpmd/base/record.h"

#include <fmt/core.h>

#include <algorithm>

#include "roce/base/error.h"

namespace uroce::testpmd {

Record& Record::add(std::string_view name, uint64_t number) {
  return append({text(name), text(number), number});
}

Record& Record::add_hex(std::string_view name, uint64_t number) {
  return append({text(name), fmt::format("{:#x}", number), number});
}

Record& Record::add_real(std::string_view name, double number, int decimals) {
  return append({text(name), fmt::format("{:.{}f}", number, decimals), 0, Field::Type::kReal});
}

Record& Record::add_choice(std::string_view name, uint64_t number, Choices choices) {
  if (std::ranges::count(choices, number, &Choice::value) == 0) return add(name, number);
  return append({text(name), name_of(choices, number), number, Field::Type::kText});
}

Record& Record::add_text(std::string_view name, std::string_view words) {
  return append({text(name), text(words), 0, Field::Type::kText});
}

Record& Record::append(Field field) {
  fields.push_back(std::move(field));
  return *this;
}

const Field* Record::find(std::string_view name) const {
  const auto found = std::ranges::find(fields, name, &Field::name);
  return found == fields.end() ? nullptr : &*found;
}

const Field& Record::at(std::string_view name) const {
  if (const Field* exact = find(name)) return *exact;
  Words names;
  for (const Field& field : fields) {
    if (keyword(field.name) == keyword(name)) return field;
    names.push_back(field.name);
  }
  refuse(ENOENT, "there is no field ", quote(name), app::suggestion(name, names));
}

Record Record::since(const Record& before) const {
  Record gain;
  for (const Field& now : fields) {
    // A device has hundreds of counters, and lists them in the same order each time.
    const size_t at = gain.fields.size();
    const bool in_place = at < before.fields.size() && before.fields[at].name == now.name;
    const Field* then = in_place ? &before.fields[at] : before.find(now.name);
    gain.add(now.name, now.number - (then && then->number <= now.number ? then->number : 0));
  }
  return gain;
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
  for (const Field& field : fields)
    list += fmt::format("  {:<{}}  {}\n", field.name, width, field.text);
  return list;
}

}  // namespace uroce::testpmd
