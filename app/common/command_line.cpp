#include "app/common/command_line.h"

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <algorithm>
#include <cstring>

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

/// Also takes the other spelling of --neighbour, and joins a list that the shell cut at its blanks.
Words normalised(std::span<const std::string> arguments) {
  Words words;
  for (std::string word : arguments) {
    if (word.starts_with("--neighbor")) word.insert(strlen("--neighbo"), "u");
    if (!words.empty() && words.back().ends_with(',') && !word.starts_with('-')) {
      words.back() += " " + word;
    } else {
      words.push_back(word);
    }
  }
  return words;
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
    const Words words = normalised(arguments);
    parser.parse(Words(words.rbegin(), words.rend()));
  } catch (const CLI::Success& request) {
    parser.exit(request);
    return std::nullopt;
  } catch (const CLI::ParseError& error) {
    refuse(EINVAL, printable(error.what()), "; --help lists the options");
  }
  if (const auto extras = parser.remaining(); !extras.empty()) {
    const std::optional<std::string> meant = nearest_option(program, extras.front());
    refuse(EINVAL, quote(extras.front()), " is not an option",
           meant ? text(": did you mean '", *meant, "'?") : "; --help lists them");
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

std::optional<std::string> nearest_option(const Program& program, std::string_view argument) {
  const std::string_view name = argument.substr(0, argument.find('='));
  Words names{"-h", "--help", "--version"};
  for (const OptionGroup& group : program.groups) {
    for (const Option& option : group.options) names.push_back(option.name);
  }
  if (std::ranges::count(names, name) != 0) return std::string(name);
  // Any two short options are a letter apart.
  return name.starts_with('-') && name.size() > 3 ? nearest(name, names) : std::nullopt;
}

Setter set_flag(bool& field, bool value) {
  return [&field, value](std::string_view word) { field = word == "off" ? !value : value; };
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
    for (const std::string_view item : split_list(word))
      list += text(list.empty() ? "" : ",", item);
  };
}

}  // namespace uroce::app
