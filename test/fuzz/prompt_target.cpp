// A script's bytes become lines, words and calls, with completion and help for each line. The
// table's rows have lost their `run`, so no command can be carried out.
#include "app/testpmd/prompt/commands/commands.h"
#include "app/testpmd/prompt/frames/frame.h"
#include "app/testpmd/prompt/language/lines.h"
#include "roce/base/random.h"
#include "test/fuzz/target.h"
#include "test/support/check.h"

namespace uroce::fuzz {
namespace {

namespace prompt = testpmd::prompt;

const prompt::Commands& inert_commands() {
  static const prompt::Commands table = [] {
    prompt::Commands rows = prompt::all_commands();
    for (prompt::Command& row : rows) row.run = nullptr;
    return rows;
  }();
  return table;
}

/// Refusing is fine, but with an Error whose words cannot steer a terminal.
void attempt(const auto& work) {
  try {
    work();
  } catch (const Error& error) {
    const std::string_view message = error.what();
    CHECK(!message.empty());
    CHECK(std::ranges::none_of(message, [](uint8_t byte) { return byte < 0x20 || byte == 0x7F; }));
  }
}

void check_arguments(const prompt::Call& call) {
  for (const prompt::Parameter& operand : call.command->operands) {
    if (!operand.optional) CHECK(call.has(operand.name));
  }
  for (const prompt::Argument& argument : call.arguments) {
    const prompt::Parameter& parameter = argument.parameter;
    if (parameter.kind == prompt::Kind::kNumber || parameter.kind == prompt::Kind::kChoice) {
      CHECK(!argument.numbers.empty());
      if (!parameter.list) CHECK_EQ(argument.numbers.size(), 1);
    }
    if (parameter.kind == prompt::Kind::kNumber) {
      CHECK(std::ranges::max(argument.numbers) <= parameter.most);
    }
    if (parameter.kind == prompt::Kind::kTime) CHECK(call.time(parameter.name).count() >= 0);
    CHECK(argument.probability >= 0);
    CHECK(argument.probability <= 1);
  }
}

/// As the commands that forge and expect frames use their arguments.
void apply_to_a_frame(const prompt::Call& call) {
  const IpAddress address = call.tail.size() % 2 == 0 ? IpAddress::from_v4({}) : IpAddress{};
  prompt::Frame frame = prompt::Frame::build({.source = address, .destination = address},
                                             static_cast<uint8_t>(call.tail.size() % 32), {});
  for (const prompt::Argument& argument : call.arguments) {
    const auto& fields = prompt::frame_fields();
    const auto field = std::ranges::find(fields, argument.parameter.name, &prompt::Parameter::name);
    if (field != fields.end() && field->kind == argument.parameter.kind) frame.set(argument);
  }
  frame.seal();
  if (const std::optional<prompt::Frame> again = prompt::Frame::parse(frame.bytes())) {
    std::ignore = call.mismatch(again->record());
  }
}

void read_line(const std::string& line) {
  app::Words words = prompt::split_words(line);
  if (words.empty()) return;
  for (std::string& word : words) {
    word = prompt::expand(word, [](const std::string& name) { return text(name, "$"); });
  }
  // Each of these walks the whole table, so a line gets only one of them.
  if (line.back() == '\t') {
    prompt::continuations(inert_commands(), words, [](auto) { return app::Words{"qp0"}; });
  } else if (words.front() == "help") {
    prompt::help_on(inert_commands(), std::span(words).subspan(1));
  } else {
    const prompt::Call call = prompt::parse(inert_commands(), words);
    CHECK(prompt::agrees(*call.command, words));
    check_arguments(call);
    if (call.command->name.find("frame") != std::string::npos) apply_to_a_frame(call);
  }
}

void read_script(Input input) {
  constexpr size_t kMostLines = 3;
  prompt::Lines lines;
  while (!lines.finished()) {
    const Bytes sge = input.take(lines.number() == 0 ? 1 : 64);
    lines.feed({reinterpret_cast<const char*>(sge.data()), sge.size()});
    if (input.empty()) lines.finish();
    while (const std::optional<std::string> line = lines.next()) {
      if (lines.number() <= kMostLines) attempt([&] { read_line(*line); });
    }
  }
}

std::string example_of(const prompt::Parameter& parameter, Random& random) {
  // In the order of the kinds.
  constexpr std::array kExamples = {
      "",     "1+0x0*2k", "",    "2.5",      "5ms", "0.5", "2001:db8::1", "02:00:00:00:00:01",
      "00ff", "word",     "qp0", "\"a $b\"", "${c}"};
  if (parameter.choices.empty()) return kExamples.at(static_cast<size_t>(parameter.kind));
  return std::string(parameter.choices[random.below(parameter.choices.size())].name);
}

/// Each command in turn, with some of its options.
std::vector<uint8_t> example_line(uint64_t number) {
  Random random(number);
  const prompt::Command& command = inert_commands()[number % inert_commands().size()];
  std::string line = random.chance(0.1) ? "help " + command.name : command.name;
  for (const prompt::Parameter& operand : command.operands) {
    line += " " + example_of(operand, random);
  }
  for (const prompt::Parameter& option : command.options) {
    if (!random.chance(3.0 / static_cast<double>(command.options.size() + 3))) continue;
    line += text(" ", option.name, option.compares ? " != " : " ", example_of(option, random));
  }
  line += random.chance(0.1) ? "\t" : "\r\n";
  return {line.begin(), line.end()};
}

[[maybe_unused]] const bool kPromptAdded =
    add_target("prompt", {[](Input input) { attempt([&] { read_script(input); }); }, example_line});

}  // namespace
}  // namespace uroce::fuzz
