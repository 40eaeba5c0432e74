#include <algorithm>
#include <cctype>

#include "app/testpmd/prompt/language/command.h"
#include "roce/base/error.h"

namespace uroce::testpmd::prompt {
namespace {

constexpr size_t kHelpColumn = 38;
constexpr size_t kWidth = 100;

bool has_few_choices(const Parameter& parameter) {
  constexpr size_t kLongest = 20;
  return join(names_of(parameter.choices)).size() <= kLongest;
}

std::string value_of(const Parameter& parameter) {
  if (parameter.kind != Kind::kChoice || !parameter.placeholder.empty())
    return std::string(parameter.placeholder);
  if (has_few_choices(parameter)) return join(names_of(parameter.choices), "|");
  std::string name(parameter.name);
  for (char& letter : name) letter = static_cast<char>(std::toupper(letter));
  return name;
}

/// Two columns, of which the second is wrapped.
std::string row(std::string line, std::string_view help) {
  std::string rows;
  bool starts = true;
  for (size_t from = 0; from < help.size();) {
    const std::string_view word = help.substr(from, help.find(' ', from) - from);
    from += word.size() + 1;
    if (line.size() + (starts ? 2 : 1 + word.size()) > (starts ? kHelpColumn : kWidth)) {
      rows += line + '\n';
      line.clear();
    }
    line.resize(std::max(line.size() + 1, kHelpColumn), ' ');
    line += word;
    starts = false;
  }
  return rows + line + '\n';
}

std::string explain(const Parameter& parameter) {
  std::string help(parameter.help);
  if (has_few_choices(parameter)) return help;
  return text(help, help.empty() ? "" : ": ", join(names_of(parameter.choices), ", "));
}

std::string describe(const Command& command) {
  std::string page = row(usage(command), command.help);
  for (const Parameter& operand : command.operands) {
    if (const std::string help = explain(operand); !help.empty()) {
      page += row(text("  ", value_of(operand)), help);
    }
  }
  for (const Parameter& option : command.options) {
    page += row(text("  ", option.name, option.kind == Kind::kFlag ? "" : " ", value_of(option)),
                explain(option));
  }
  return page;
}

}  // namespace

std::string usage(const Command& command) {
  std::string line = command.name;
  for (const Parameter& operand : command.operands) {
    line += operand.optional ? text(" [", value_of(operand), "]") : text(" ", value_of(operand));
  }
  return command.options.empty() ? line : line + " ...";
}

std::string help_on(const Commands& commands, std::span<const std::string> topic) {
  std::vector<const Command*> found;
  for (const Command& command : commands) {
    if (agrees(command, topic)) found.push_back(&command);
  }
  if (found.empty()) found.push_back(&command_of(commands, topic));
  if (found.size() == 1) return describe(*found.front());
  std::string page;
  for (const Command* command : found) page += row(usage(*command), command->help);
  return page + "'help COMMAND' lists the options that '...' stands for.\n";
}

}  // namespace uroce::testpmd::prompt
