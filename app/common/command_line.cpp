#include "app/common/command_line.h"

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <algorithm>
#include <iostream>

#include "roce/base/error.h"

namespace uroce::app {
namespace {

class Help : public CLI::Formatter {
 public:
  explicit Help(const Program& program)
      : usage_(text("\nUsage: ", program.name, " ", program.synopsis, "\n")) {
    column_width(28);
  }

  std::string make_usage(const CLI::App*, std::string) const override { return usage_; }

  std::string make_option_opts(const CLI::Option* option) const override {
    return option->get_type_name().empty() ? "" : text(" ", option->get_type_name());
  }

 private:
  std::string usage_;
};

void declare(CLI::App& parser, const OptionGroup& group) {
  for (const Option& option : group.options) {
    CLI::Option* declared = option.value.empty()
                                ? parser.add_flag(option.name)->disable_flag_override()
                                : parser.add_option(option.name)->type_name(option.value);
    declared->description(option.help)->group(group.title)->take_all();
  }
}

void set_option(const Option& option, const std::string& value) {
  try {
    option.set(value);
  } catch (const Error& error) {
    refuse(error.code(), option.name, ": ", error.what());
  }
}

}  // namespace

std::optional<OptionNames> parse_command_line(const Program& program,
                                              std::span<const std::string> arguments) {
  CLI::App parser(program.description, program.name);
  parser.formatter(std::make_shared<Help>(program));
  parser.set_version_flag("--version", program.name + " " UROCE_VERSION);
  parser.allow_extras();
  for (const OptionGroup& group : program.groups) declare(parser, group);
  try {
    parser.parse(std::vector<std::string>(arguments.rbegin(), arguments.rend()));
  } catch (const CLI::Success& request) {
    parser.exit(request);
    return std::nullopt;
  } catch (const CLI::ParseError& error) {
    refuse(EINVAL, printable(error.what()), "; --help lists the options");
  }
  if (const auto extras = parser.remaining(); !extras.empty()) {
    refuse(EINVAL, "'", printable(extras.front()), "' is not an option; --help lists them");
  }

  OptionNames given;
  for (const OptionGroup& group : program.groups) {
    for (const Option& option : group.options) {
      for (const std::string& value : parser.get_option(option.name)->results()) {
        set_option(option, option.value.empty() ? "" : value);
        given.insert(option.name);
      }
    }
  }
  return given;
}

bool has_option(const Program& program, std::string_view argument) {
  const std::string_view name = argument.substr(0, argument.find('='));
  if (name == "-h" || name == "--help" || name == "--version") return true;
  return std::ranges::any_of(program.groups, [&](const OptionGroup& group) {
    return std::ranges::find(group.options, name, &Option::name) != group.options.end();
  });
}

Setter set_flag(bool& field, bool value) {
  return [&field, value](std::string_view) { field = value; };
}

Setter set_text(std::string& field) {
  return [&field](std::string_view word) {
    if (word.empty()) refuse(EINVAL, "the value is empty");
    field = word;
  };
}

Setter add_to_list(std::string& list) {
  return [&list](std::string_view word) {
    if (word.empty()) refuse(EINVAL, "the value is empty");
    list += text(list.empty() ? "" : ",", word);
  };
}

}  // namespace uroce::app
