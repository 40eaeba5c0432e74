// From words to a call, and from some words to those that may follow.
#include <algorithm>

#include "app/testpmd/prompt/language/command.h"
#include "roce/base/error.h"

namespace uroce::testpmd::prompt {
namespace {

using WordSpan = std::span<const std::string>;

/// The word of the table that a typed word stands for.
std::string canonical(std::string_view word) {
  using Alias = std::pair<std::string_view, const char*>;
  constexpr auto kAliases = std::to_array<Alias>({{"exit", "quit"},
                                                  {"?", "help"},
                                                  {"neighbor", "neighbour"},
                                                  {"neighbors", "neighbours"},
                                                  {"unsignaled", "unsignalled"}});
  const auto* alias = std::ranges::find(kAliases, keyword(word), &Alias::first);
  return alias == kAliases.end() ? keyword(word) : alias->second;
}

size_t length_of(const Command& command) { return std::ranges::count(command.name, ' ') + 1; }

/// How many words at the front are those of the command's name.
size_t shared_words(const Command& command, WordSpan words) {
  const Words name = split_words(command.name);
  size_t count = 0;
  while (count < std::min(name.size(), words.size()) && name[count] == canonical(words[count])) {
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

const Parameter* find_option(const Command& command, std::string_view word) {
  const auto found = std::ranges::find(command.options, canonical(word), &Parameter::name);
  return found == command.options.end() ? nullptr : &*found;
}

std::optional<Relation> relation_of(std::string_view word) {
  const auto* found = std::ranges::find(kRelations, word, &Choice::name);
  return found == kRelations.end() ? std::nullopt
                                   : std::optional(static_cast<Relation>(found->value));
}

/// Whether the next word goes on with a value, as in "64, 4k" and "hex 00 ff".
bool continues(const Parameter& parameter, std::string_view value, std::string_view next) {
  if (parameter.kind == Kind::kRest) return true;
  if (parameter.list) return value.ends_with(',') || next.starts_with(',');
  return parameter.kind == Kind::kBytes &&
         next.find_first_not_of("0123456789abcdefxABCDEFX,") == std::string_view::npos;
}

bool meets(const Field& field, const Argument& condition) {
  const uint64_t number =
      field.type == Field::Type::kReal ? parse_millionths(field.text) : field.number;
  if (condition.relation > Relation::kUnequal) {
    return holds(number, condition.relation, condition.numbers.front());
  }
  const bool equal = condition.numbers.empty()
                         ? std::ranges::count(condition.items, keyword(field.text), keyword) != 0
                         : std::ranges::count(condition.numbers, number) != 0;
  return equal == (condition.relation == Relation::kEqual);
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
      refuse(EINVAL, quote(word), " is not an option of ", quote(usage(command_)),
             suggestion(word, unused_options(), text(": see 'help ", command_.name, "'")));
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
    std::string word = take();
    while (!rest_.empty() && continues(parameter, word, rest_.front())) word += " " + take();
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

std::string Call::mismatch(const Record& record) const {
  for (const Argument& condition : arguments) {
    if (!condition.parameter.compares) continue;
    const std::string_view name = condition.parameter.name;
    const Field* field = record.find(name);
    if (field == nullptr) return uroce::text("it has no ", name);
    if (meets(*field, condition)) continue;
    const auto relation = static_cast<uint64_t>(condition.relation);
    return uroce::text(name, " is ", field->text, ", not ",
                       relation == 0 ? "" : name_of(kRelations, relation) + " ",
                       app::printable(condition.text));
  }
  return {};
}

bool agrees(const Command& command, WordSpan words) {
  return shared_words(command, words) == std::min(words.size(), length_of(command));
}

const Command& command_of(const Commands& commands, WordSpan words) {
  if (const Command* command = find_command(commands, words)) return *command;
  size_t good = 0;
  for (const Command& command : commands) good = std::max(good, shared_words(command, words));
  const Words next = next_in_names(commands, words.first(good));
  const std::string advice = good == 0 ? "'help' lists the commands"
                                       : text(quote(join(words.first(good))),
                                              " must be followed by one of: ", join(next, ", "));
  if (good == words.size()) refuse(EINVAL, advice);
  const std::optional<std::string> meant = app::nearest(words[good], next);
  if (!meant) refuse(EINVAL, "unknown word ", quote(words[good]), ": ", advice);
  Words mended(words.begin(), words.end());
  mended[good] = *meant;
  const Command* command = find_command(commands, mended);
  refuse(EINVAL, "unknown word ", quote(words[good]), ": did you mean ",
         quote(command ? command->name : join(WordSpan(mended).first(good + 1))), "?");
}

Call parse(const Commands& commands, WordSpan words) {
  const Command& command = command_of(commands, words);
  Reader reader(command, words);
  if (const Parameter* missing = reader.awaited(); missing != nullptr && !missing->optional) {
    refuse(EINVAL, quote(missing->name), " lacks its value: see 'help ", command.name, "'");
  }
  return std::move(reader.call());
}

Words continuations(const Commands& commands, WordSpan words,
                    const std::function<Words(std::string_view)>& names) {
  if (!words.empty() && canonical(words.front()) == "help") {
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
