// The parser and the fault rules under seeded nonsense. Neither does I/O, so no device is needed.
#include "app/testpmd/prompt/commands/commands.h"
#include "app/testpmd/prompt/language/lines.h"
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
  FrameAddresses addresses;
  if (random.chance(0.5))
    addresses.source = addresses.destination = IpAddress::from_v4({10, 0, 0, 1});
  if (random.chance(0.5)) addresses.tag = 7;
  Frame frame =
      Frame::build(addresses, any_of(opcode_names(), random).value, Octets(random.below(9)));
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
  CHECK(calls > 100);
  CHECK(errors > 100);
}

TEST(conditions_take_fractions_and_lists_of_words) {
  const Record record = Record()
                            .add_text("state", "failed")
                            .add_real("gb-per-s", 2.304, 2)
                            .add_text("cause", "this, and that");
  const auto meets = [&](const std::string& conditions) {
    return parse(all_commands(), split_words("expect traffic " + conditions))
        .mismatch(record)
        .empty();
  };
  for (const char* met : {"gb-per-s 2.3", "gb-per-s > 2.29 gb-per-s < 10", "gb-per-s 1,2.30",
                          "state done,failed", "cause \"this, and that\""}) {
    const test::Note note(met);
    CHECK(meets(met));
  }
  for (const char* unmet :
       {"gb-per-s > 2.3", "gb-per-s 2", "state != done, failed", "cause this"}) {
    const test::Note note(unmet);
    CHECK(!meets(unmet));
  }
  for (const char* wrong : {"-1", "nan", "1e30", "2Gbps", "1,"}) {
    const test::Note note(wrong);
    try {
      meets(text("gb-per-s ", wrong));
      CHECK(false);
    } catch (const Error& error) {
      CHECK_EQ(error.code(), EINVAL);
    }
  }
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

/// A QP that expects PSN 100, and a rule that refuses one request in its place.
class Refusal {
 public:
  static constexpr uint8_t kSendOnly = 0x04;
  static constexpr uint8_t kRead = 0x0c;
  static constexpr uint8_t kAck = 0x11;

  explicit Refusal(uint32_t psn) {
    rules.add({.action = Action::kNak, .psn = psn, .count = 1});
    rules.connect(kQp, {peer_, kRemoteQp, 1024}, {Psn(99), 0});
  }

  /// A READ asks for three packets.
  [[nodiscard]] Frame request(uint32_t psn, uint8_t opcode = kSendOnly) const {
    Frame frame = Frame::build({.source = peer_, .destination = own_}, opcode, {});
    frame.set("dest-qp", kQp);
    frame.set("psn", psn);
    frame.set("dma-length", 2049);
    frame.seal();
    return frame;
  }

  bool passes(const Frame& frame) { return !rules.apply(Direction::kRx, frame.bytes(), {}); }

  void engine_answers(uint32_t psn, std::string_view field) {
    Frame frame = Frame::build({.source = own_, .destination = peer_}, kAck, {});
    frame.set("dest-qp", kRemoteQp);
    frame.set("psn", psn);
    frame.set(field, 1);
    CHECK(!rules.apply(Direction::kTx, frame.bytes(), {}));
  }

  size_t answers() { return rules.take_due({}).size(); }

  FaultRules rules;

 private:
  static constexpr uint32_t kQp = 0x11;
  static constexpr uint32_t kRemoteQp = 0x22;
  IpAddress own_ = IpAddress::from_v4({192, 0, 2, 1});
  IpAddress peer_ = IpAddress::from_v4({192, 0, 2, 2});
};

TEST(a_resend_cannot_overtake_the_answer_to_its_request) {
  Refusal r(100);
  CHECK(!r.passes(r.request(100)));
  const std::vector<HeldFrame> answers = r.rules.take_due({});
  CHECK_EQ(answers.size(), 1);
  CHECK(!r.passes(r.request(100)));
  r.rules.note_released(answers.front());
  CHECK(r.passes(r.request(100)));
}

TEST(an_answer_waits_for_the_lost_and_damaged_requests_before_it) {
  Refusal r(102);
  Frame damaged = r.request(101);
  damaged.corrupt(1);
  CHECK(!r.passes(r.request(102)));
  CHECK_EQ(r.answers(), 0);
  CHECK(r.passes(r.request(100)));
  CHECK(r.passes(damaged));
  CHECK_EQ(r.answers(), 0);
  CHECK(r.passes(r.request(101)));
  CHECK_EQ(r.answers(), 1);
}

TEST(an_answer_waits_for_a_request_that_the_engine_refused) {
  Refusal r(101);
  CHECK(r.passes(r.request(100)));
  CHECK(!r.passes(r.request(101)));
  r.engine_answers(100, "rnr-timer");
  CHECK_EQ(r.answers(), 0);
  CHECK(r.passes(r.request(100)));
  CHECK_EQ(r.answers(), 1);
}

TEST(an_answer_waits_for_the_ack_that_an_earlier_request_asked_for) {
  Refusal r(101);
  Frame asking = r.request(100);
  asking.set("ack-request", 1);
  asking.seal();
  CHECK(r.passes(asking));
  CHECK(!r.passes(r.request(101)));
  CHECK_EQ(r.answers(), 0);
  r.engine_answers(100, "credits");
  CHECK_EQ(r.answers(), 1);
}

TEST(an_answer_waits_for_a_request_that_a_rule_sent_astray) {
  Refusal r(101);
  const Parameter& field = *std::ranges::find(frame_fields(), "dest-qp", &Parameter::name);
  r.rules.add({.action = Action::kRewrite, .count = 1, .field = parse_argument(field, "5")});
  CHECK(!r.passes(r.request(100)));
  CHECK(!r.passes(r.request(101)));
  CHECK_EQ(r.answers(), 0);
  CHECK(r.passes(r.request(100)));
  CHECK_EQ(r.answers(), 1);
}

TEST(an_answer_goes_once_the_engine_has_run_the_requests_that_it_held) {
  Refusal r(102);
  CHECK(r.passes(r.request(101)));
  CHECK(!r.passes(r.request(102)));
  CHECK(r.passes(r.request(100)));
  r.engine_answers(101, "credits");
  CHECK_EQ(r.answers(), 1);
}

TEST(the_psns_of_a_read_are_no_hole_before_an_answer) {
  Refusal r(103);
  CHECK(r.passes(r.request(100, Refusal::kRead)));
  CHECK(!r.passes(r.request(103)));
  CHECK_EQ(r.answers(), 1);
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
