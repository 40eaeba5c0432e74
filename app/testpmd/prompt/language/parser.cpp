// From words to a call, and from some words to those that may follow.
#include <algorithm>
#include <utility>

#include "app/testpmd/prompt/language/command.h"
#include "roce/base/error.h"

namespace uroce::testpmd::prompt {
namespace {

using WordSpan = std::span<const std::string>;

size_t length_of(const Command& command) { return std::ranges::count(command.name, ' ') + 1; }

/// How many words at the front are those of the command's name.
size_t shared_words(const Command& command, WordSpan words) {
  const Words name = split_words(command.name);
  size_t count = 0;
  while (count < std::min(name.size(), words.size()) && name[count] == keyword(words[count])) {
    ++count;
  }
  return count;
}

/// The one with the longest name that the words start with.
const Command* find_command(const Commands& commands, WordSpan words) {
  const Command* found = nullptr;
  for (const Command& command : commands) {
    if (shared_words(command, words) != length_of(command)) continue;
    if (found == nullptr || length_of(command) > length_of(*found)) found = &command;
  }
  return found;
}

void add_once(Words& words, const std::string& word) {
  if (std::ranges::find(words, word) == words.end()) words.push_back(word);
}

Words next_in_names(const Commands& commands, WordSpan words) {
  Words next;
  for (const Command& command : commands) {
    if (agrees(command, words) && length_of(command) > words.size()) {
      add_once(next, split_words(command.name)[words.size()]);
    }
  }
  return next;
}

size_t distance_to(const Command& command, WordSpan words) {
  const Words name = split_words(command.name);
  size_t total = 0;
  for (size_t i = 0; i < name.size(); ++i) {
    if (i >= words.size()) return total + 1;
    const std::string given = keyword(words[i]);
    const bool shortened = !given.empty() && given != name[i] && name[i].starts_with(given);
    total += shortened ? 2 : 2 * distance(given, name[i]);
  }
  return total;
}

const Parameter* find_option(const Command& command, std::string_view word) {
  const auto found = std::ranges::find(command.options, keyword(word), &Parameter::name);
  return found == command.options.end() ? nullptr : &*found;
}

std::optional<Relation> relation_of(std::string_view word) {
  const Choices all = relations();
  const auto found = std::ranges::find(all, word, &Choice::name);
  return found == all.end() ? std::nullopt : std::optional(static_cast<Relation>(found->value));
}

/// Takes a command's arguments for as long as there are words.
class Reader {
 public:
  Reader(const Command& command, WordSpan words)
      : command_(command), rest_(words.subspan(length_of(command))) {
    call_.command = &command;
    call_.tail = join(rest_);
    for (const Parameter& operand : command.operands) {
      if (operand.optional && !rest_.empty() && find_option(command, rest_.front())) continue;
      if (!take_value(operand)) return;
    }
    while (!rest_.empty()) take_option();
  }

  Call& call() { return call_; }
  /// The parameter at which the words ran out, if they did.
  [[nodiscard]] const Parameter* awaited() const { return awaited_; }

  [[nodiscard]] Words unused_options() const {
    Words names;
    for (const Parameter& option : command_.options) {
      if (!call_.has(option.name)) names.emplace_back(option.name);
    }
    return names;
  }

 private:
  const std::string& take() {
    const std::string& word = rest_.front();
    rest_ = rest_.subspan(1);
    return word;
  }

  void take_option() {
    const std::string& word = take();
    const Parameter* option = find_option(command_, word);
    if (option == nullptr) {
      const std::string advice = suggestion(word, unused_options());
      refuse(EINVAL, quote(word), " has no place in ", quote(usage(command_)), advice);
    }
    // Two conditions on one field make a range.
    if (call_.has(option->name) && !option->compares) {
      refuse(EINVAL, quote(word), " is given twice");
    }
    if (option->kind == Kind::kFlag) {
      call_.arguments.push_back({*option});
    } else {
      take_value(*option);
    }
  }

  bool take_value(const Parameter& parameter) {
    std::optional<Relation> relation;
    if (parameter.compares && !rest_.empty()) relation = relation_of(rest_.front());
    if (relation) take();
    if (rest_.empty()) {
      awaited_ = &parameter;
      return false;
    }
    const std::string word =
        parameter.kind == Kind::kRest ? join(std::exchange(rest_, {})) : take();
    try {
      call_.arguments.push_back(parse_argument(parameter, word));
    } catch (const Error& error) {
      refuse(error.code(), parameter.name, ": ", error.what());
    }
    Argument& argument = call_.arguments.back();
    argument.relation = relation.value_or(Relation::kEqual);
    if (argument.relation > Relation::kUnequal && argument.numbers.size() != 1) {
      refuse(EINVAL, parameter.name, ": ", quote(word), " is not one number, so use == or !=");
    }
    return true;
  }

  const Command& command_;
  WordSpan rest_;
  Call call_;
  const Parameter* awaited_ = nullptr;
};

}  // namespace

const Argument* Call::find(std::string_view name) const {
  for (const Argument& argument : arguments) {
    if (argument.parameter.name == name) return &argument;
  }
  return nullptr;
}

uint64_t Call::number(std::string_view name, uint64_t otherwise) const {
  const Argument* argument = find(name);
  return argument == nullptr ? otherwise : argument->numbers.at(0);
}

uint64_t Call::bits(std::string_view name, uint64_t otherwise) const {
  const Argument* argument = find(name);
  if (argument == nullptr) return otherwise;
  uint64_t all = 0;
  for (const uint64_t bit : argument->numbers) all |= bit;
  return all;
}

Interval Call::time(std::string_view name, Interval otherwise) const {
  return Interval(number(name, otherwise.count()));
}

std::string Call::text(std::string_view name) const {
  const Argument* argument = find(name);
  return argument == nullptr ? "" : argument->text;
}

bool agrees(const Command& command, WordSpan words) {
  return shared_words(command, words) == std::min(words.size(), length_of(command));
}

void refuse_unknown(const Commands& commands, WordSpan words) {
  size_t good = 0;
  for (const Command& command : commands) good = std::max(good, shared_words(command, words));
  if (good == words.size()) {
    refuse(EINVAL, quote(join(words)),
           " goes on with one of: ", join(next_in_names(commands, words), ", "));
  }
  // What was typed rightly is kept.
  const auto nearest = std::ranges::min_element(commands, {}, [&](const Command& command) {
    return std::pair(shared_words(command, words) < good, distance_to(command, words));
  });
  refuse(EINVAL, "unknown word ", quote(words[good]), ": did you mean ", quote(nearest->name), "?");
}

Call parse(const Commands& commands, WordSpan words) {
  const Command* command = find_command(commands, words);
  if (command == nullptr) refuse_unknown(commands, words);
  Reader reader(*command, words);
  if (const Parameter* missing = reader.awaited(); missing != nullptr && !missing->optional) {
    refuse(EINVAL, quote(missing->name), " lacks its value: see 'help ", command->name, "'");
  }
  return std::move(reader.call());
}

Words continuations(const Commands& commands, WordSpan words,
                    const std::function<Words(std::string_view)>& names) {
  if (!words.empty() && keyword(words.front()) == "help") {
    return next_in_names(commands, words.subspan(1));
  }
  Words next = next_in_names(commands, words);
  const Command* command = find_command(commands, words);
  if (command == nullptr) return next;
  try {
    const Reader reader(*command, words);
    const Parameter* awaited = reader.awaited();
    if (awaited != nullptr) {
      for (const auto& word : names_of(awaited->choices)) add_once(next, word);
      for (const auto& word : names(awaited->placeholder)) add_once(next, word);
    }
    if (awaited == nullptr || awaited->optional) {
      for (const auto& word : reader.unused_options()) add_once(next, word);
    }
  } catch (const Error&) {
    return {};
  }
  return next;
}

}  // namespace uroce::testpmd::prompt
