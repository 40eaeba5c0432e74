// The parser and the fault rules under seeded nonsense. Neither does I/O, so no device is needed.
#include "app/testpmd/prompt/commands.h"
#include "app/testpmd/prompt/lines.h"
#include "roce/wire/packet.h"
#include "test/support/check.h"

namespace uroce::testpmd::prompt {
namespace {

template <class Items>
const auto& any_of(const Items& items, Random& random) {
  return items[random.below(items.size())];
}

Words no_names(std::string_view /*placeholder*/) { return {}; }

Frame any_frame(Random& random) {
  Envelope envelope;
  if (random.chance(0.5))
    envelope.source = envelope.destination = IpAddress::from_v4({10, 0, 0, 1});
  if (random.chance(0.5)) envelope.tag = 7;
  Frame frame =
      Frame::build(envelope, any_of(opcode_names(), random).value, Octets(random.below(9)));
  frame.seal();
  return frame;
}

}  // namespace

TEST(the_table_has_no_name_twice) {
  Words names;
  for (const Command& command : all_commands()) {
    const test::Note note(command.name);
    CHECK_EQ(std::ranges::count(names, command.name), 0);
    names.push_back(command.name);
    const Parameters all = command.operands + command.options;
    for (const Parameter& each : all)
      CHECK_EQ(std::ranges::count(all, each.name, &Parameter::name), 1);
  }
}

TEST(any_words_make_a_call_or_an_error) {
  const Words oddments{"",   "1", "0x",  "4g*4g", "-",   "1+",  ">=", "1,,2", "::",
                       "\"", "$", "${a", "$a.",   "1e9", "5us", "#",  "\xFF", "a"};
  Random random(1);
  size_t calls = 0;
  size_t errors = 0;
  for (int round = 0; round < 1500; ++round) {
    Words words = split_words(any_of(all_commands(), random).name);
    for (uint32_t more = random.below(5); more > 0; --more) {
      const Words next = continuations(all_commands(), words, no_names);
      words.push_back(any_of(next.empty() || random.chance(0.2) ? oddments : next, random));
    }
    try {
      words = split_words(join(words));
      for (std::string& word : words) word = expand(word, [](const auto&) { return "7"; });
      CHECK(agrees(*parse(all_commands(), words).command, words));
      ++calls;
    } catch (const Error&) {
      ++errors;
    }
  }
  CHECK(calls > 100 && errors > 100);
}

TEST(lines_are_the_same_when_they_come_byte_by_byte) {
  using namespace std::string_view_literals;
  for (const std::string_view bytes :
       {"\xEF\xBB\xBFx\r\n\r\ny"sv, "\xFE\xFF\0x\0\r\0\n\0\n\0y"sv}) {
    Lines lines;
    Words all;
    for (size_t at = 0; at <= bytes.size(); ++at) {
      lines.feed(bytes.substr(at, 1));
      if (at == bytes.size()) lines.finish();
      while (const auto line = lines.next()) all.push_back(join(split_words(*line)));
    }
    CHECK_EQ(join(all, "|"), "x||y");
  }
}

TEST(each_field_reads_back_and_the_engine_takes_the_icrc) {
  Random random(2);
  for (int round = 0; round < 3000; ++round) {
    Frame frame = any_frame(random);
    wire::Packet packet;
    CHECK_EQ(wire::parse(frame.bytes(), packet), wire::Verdict::good);
    const Parameter& field = any_of(frame_fields(), random);
    const uint64_t wanted = random.next() & field.most;
    if (field.kind != Kind::kNumber || !frame.set(field.name, wanted)) continue;
    const test::Note note(field.name);
    frame.seal();
    CHECK_EQ(frame.get(field.name).value(), wanted);
    CHECK_EQ(frame.record().at("valid").number, field.name == "icrc" ? 0 : 1);
  }
}

TEST(a_resend_cannot_overtake_the_answer_to_its_request) {
  const Instant now;
  constexpr uint8_t kSendOnly = 4;
  const Envelope envelope{.source = *IpAddress::parse("192.0.2.2"),
                          .destination = *IpAddress::parse("192.0.2.1")};
  Frame request = Frame::build(envelope, kSendOnly, {});
  request.set("dest-qp", 0x11);
  request.set("psn", 100);
  FaultRules rules;
  rules.add({.action = Action::kNak, .count = 1});
  rules.connect(0x11, envelope.source, 0x22, {Psn(99), 0});
  const auto passes = [&] { return !rules.apply(Direction::kRx, request.bytes(), now); };
  CHECK(!passes());
  const std::vector<HeldFrame> answers = rules.take_due(now);
  CHECK_EQ(answers.size(), 1);
  CHECK(!passes());
  rules.note_released(answers.front());
  CHECK(passes());
}

TEST(mangled_frames_fare_by_the_rules_or_pass_untouched) {
  Random random(3);
  const Instant now;
  FaultRules rules;
  rules.add({.action = Action::kMark});
  rules.add({.action = Action::kDuplicate});
  for (int round = 0; round < 20000; ++round) {
    Octets bytes = any_frame(random).bytes();
    bytes[random.below(bytes.size())] = random.next();
    if (random.chance(0.3)) bytes.resize(random.below(bytes.size()));
    bytes.shrink_to_fit();
    const std::optional<Frame> frame = Frame::parse(bytes);
    const auto instead = rules.apply(Direction::kRx, bytes, now);
    CHECK_EQ(instead.has_value(), frame && frame->bth().qp() != kManagementQp);
    if (instead) CHECK_EQ(Frame::parse(instead->at(1))->record().at("ecn").number, 3);
  }
}

}  // namespace uroce::testpmd::prompt
