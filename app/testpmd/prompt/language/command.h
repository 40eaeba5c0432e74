// A row of the command table, which drives parsing, completion and help. None of them does I/O.
#pragma once

#include "app/testpmd/prompt/language/parameter.h"

namespace uroce::testpmd::prompt {

class Session;
struct Call;

struct Command {
  /// Such as "show port stats".
  std::string name;
  /// They follow the name, in order.
  Parameters operands;
  /// They follow the operands in any order, each as its name and then its value.
  Parameters options;
  std::string help;
  void (*run)(Session&, const Call&);
};

using Commands = std::vector<Command>;

/// A command with its arguments, which are all valid. They go by their parameters' names.
struct Call {
  const Command* command = nullptr;
  std::vector<Argument> arguments;
  /// The words after the command's name.
  std::string tail;

  [[nodiscard]] const Argument* find(std::string_view name) const;
  [[nodiscard]] bool has(std::string_view name) const { return find(name) != nullptr; }
  [[nodiscard]] uint64_t number(std::string_view name, uint64_t otherwise = 0) const;
  /// The values of a list of flags, together.
  [[nodiscard]] uint64_t bits(std::string_view name, uint64_t otherwise) const;
  [[nodiscard]] Interval time(std::string_view name, Interval otherwise = {}) const;
  /// Empty if it was not given.
  [[nodiscard]] std::string text(std::string_view name) const;
  /// The first of the conditions that the record does not meet, in words; or nothing.
  [[nodiscard]] std::string mismatch(const Record& record) const;
};

/// The command that the words start with. Throws Error.
const Command& command_of(const Commands& commands, std::span<const std::string> words);

/// There must be a word. Throws an Error that names the wrong one.
Call parse(const Commands& commands, std::span<const std::string> words);

/// What may follow `words`. `names` gives the things that a placeholder stands for.
Words continuations(const Commands& commands, std::span<const std::string> words,
                    const std::function<Words(std::string_view)>& names);

/// For the commands that start with `topic`: a line each, or all that one takes. Throws Error.
std::string help_on(const Commands& commands, std::span<const std::string> topic);

/// The name and the operands.
std::string usage(const Command& command);

/// Whether the words and the command's name are the same, as far as both go.
bool agrees(const Command& command, std::span<const std::string> words);

}  // namespace uroce::testpmd::prompt
