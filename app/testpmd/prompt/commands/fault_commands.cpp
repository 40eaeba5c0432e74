// Making and listing the fault rules.
#include "app/testpmd/prompt/commands/commands.h"

namespace uroce::testpmd::prompt {
namespace {

Parameters selectors() {
  return {listed(choice("opcode", opcode_names(), "Only frames with one of these", UINT8_MAX)),
          named("qp", "QP|cm", "Only one QP's frames; the CM's are otherwise spared"),
          number("qpn", "The same, by our QP's number", k24Bits),
          number("psn", "Only this PSN", k24Bits),
          number("nth", "Start at this frame of those, counting from 1", UINT64_MAX),
          number("every", "Strike each Nth from there", UINT64_MAX),
          number("count", "Strike so many at most (1 with nth alone)", UINT64_MAX),
          value("probability", Kind::kProbability, "Strike this share, such as 0.01 or 1%"),
          number("seed", "Picks those frames, and the bit to corrupt (1)", UINT64_MAX)};
}

Rule rule_of(Session& session, const Call& call, Action action) {
  for (const std::string_view name : {"nth", "every", "count", "by"}) {
    if (call.number(name, 1) == 0) refuse(EINVAL, name, ": '0' is too few: give 1 or more");
  }
  Rule rule{.text = text(call.command->name, " ", call.tail),
            .action = action,
            .direction = static_cast<Direction>(call.number("direction")),
            .nth = call.number("nth", call.number("every", 1)),
            .every = call.number("every", 1),
            .count = call.number("count", call.has("nth") && !call.has("every") ? 1 : UINT64_MAX),
            .random = Random(call.number("seed", 1))};
  if (const Argument* opcodes = call.find("opcode")) rule.opcodes = opcodes->numbers;
  if (const Argument* share = call.find("probability")) rule.probability = share->probability;
  if (call.has("psn")) rule.psn = call.number("psn");
  if (call.has("qpn")) rule.qp = call.number("qpn");
  if (call.has("qp")) {
    rule.qp = call.text("qp") == "cm" ? value_of(kManagementQp) : qp_of(session, call)->qp->qp_num;
  }
  return rule;
}

void install(Session& session, const Rule& rule) {
  Node& node = session.here();
  size_t index = 0;
  node.frame_hook().edit([&](FaultRules& rules) { index = rules.add(rule); });
  for (const std::string& name : node.names(QueuePair::kKind)) {
    node.get<QueuePair>(name)->register_with_fault_rules();
  }
  print(text("fault ", index, "\n"));
}

template <Action kAction>
void add_fault(Session& session, const Call& call) {
  Rule rule = rule_of(session, call, kAction);
  rule.amount = call.number("by", 1);
  for (const std::string_view name : {"time", "code", "timer", "credits"}) {
    rule.amount = call.number(name, rule.amount);
  }
  install(session, rule);
}

Choices field_names() {
  static const std::vector<Choice> all = [] {
    std::vector<Choice> names;
    for (const Parameter& field : frame_fields()) names.push_back({field.name, names.size()});
    return names;
  }();
  return all;
}

void add_rewrite(Session& session, const Call& call) {
  Rule rule = rule_of(session, call, Action::kRewrite);
  const Parameter& field = frame_fields()[call.number("field")];
  const std::string word = call.text("value");
  rule.relative = field.kind == Kind::kNumber && (word.starts_with('+') || word.starts_with('-'));
  rule.field = parse_argument(field, rule.relative ? word.substr(1) : word);
  if (rule.relative && word.starts_with('-')) rule.field.numbers.front() *= UINT64_MAX;
  install(session, rule);
}

Record record_of(const Rule& rule) {
  return Record().add("matched", rule.matched).add("hits", rule.hits);
}

void show_faults(Session& session, const Call& /*call*/) {
  std::string lines;
  session.here().frame_hook().edit([&](FaultRules& rules) {
    for (const auto& [index, rule] : rules.rules()) {
      lines += text(index, ": ", app::printable(rule.text), ": ", record_of(rule).as_line(), "\n");
    }
    if (rules.overflows() != 0)
      lines += text(rules.overflows(), " frames lost: too many were held\n");
  });
  print(lines);
}

void remove_fault(Session& session, const Call& call) {
  session.here().frame_hook().edit([&](FaultRules& rules) { rules.remove(call.number("number")); });
}

void clear_faults(Session& session, const Call& /*call*/) {
  session.here().frame_hook().edit(&FaultRules::clear);
}

void expect_fault(Session& session, const Call& call) {
  expect_record(session, call, [&] {
    Record record;
    session.here().frame_hook().edit([&](FaultRules& rules) {
      const auto found = rules.rules().find(call.number("number"));
      if (found == rules.rules().end()) refuse(ENOENT, "there is no fault ", call.number("number"));
      record = record_of(found->second);
    });
    return record;
  });
}

}  // namespace

Commands fault_commands() {
  using enum Action;
  const Parameter way = choice("direction", directions());
  const Parameter which = number("number", {});
  const Parameters only = selectors();
  const Parameters counts = conditions({number("matched", "Frames that it was for", UINT64_MAX),
                                        number("hits", "Those that it struck", UINT64_MAX)});
  return {
      {"fault drop", {way}, only, "Lose frames", add_fault<kDrop>},
      {"fault duplicate", {way}, only, "Double them", add_fault<kDuplicate>},
      {"fault delay", {way, value("time", Kind::kTime)}, only, "Hold them back", add_fault<kDelay>},
      {"fault reorder",
       {way},
       only + Parameters{number("by", "How many overtake it, within 50 ms (1)")},
       "Let others overtake them",
       add_fault<kReorder>},
      {"fault corrupt", {way}, only, "Flip a bit, and so spoil the ICRC", add_fault<kCorrupt>},
      {"fault mark", {way}, only, "Set ECN's 'congestion experienced'", add_fault<kMark>},
      {"fault rewrite",
       {way,
        choice("field", field_names()),
        {"value", Kind::kText, "VALUE", "The new value, or +N or -N"}},
       only,
       "Change a header field, keeping the ICRC valid",
       add_rewrite},
      {"fault answer nak",
       {choice("code", nak_codes(), {}, 31)},
       only,
       "Answer requests with a NAK",
       add_fault<kNak>},
      {"fault answer rnr",
       {number("timer", "The timer's code, 0 to 31", 31)},
       only,
       "With an RNR NAK",
       add_fault<kRnr>},
      {"fault answer credits",
       {credit_count({})},
       only,
       "With an ACK that gives so many credits",
       add_fault<kCredits>},
      {"fault answer silence", {}, only, "With nothing", add_fault<kSilence>},
      {"show faults", {}, {}, "The rules, and how often each struck", show_faults},
      {"remove fault", {which}, {}, "Remove one", remove_fault},
      {"clear faults", {}, {}, "Remove all", clear_faults},
      {"expect fault",
       {which},
       counts + Parameters{within_option()},
       "Wait for a rule's counts",
       expect_fault},
  };
}

}  // namespace uroce::testpmd::prompt
