// Making and listing the fault rules.
#include "app/testpmd/prompt/commands/commands.h"
#include "app/testpmd/prompt/language/listing.h"

namespace uroce::testpmd::prompt {
namespace {

Parameters selectors() {
  return {
      listed(choice("opcode", opcode_names(), "Match only these opcodes", UINT8_MAX)),
      named("qp", "QP|cm", "Match one QP's frames. CM frames match only with 'qp cm'"),
      number("qpn", "Match one QP's frames, by its number at this end", kMask24),
      number("psn", "Match only this PSN", kMask24),
      number("nth", "Hit the Nth matching frame first, counting from 1", UINT64_MAX),
      number("every", "Then hit every Nth matching frame", UINT64_MAX),
      number("count", "Hit at most N frames (1 with nth alone)", UINT64_MAX),
      value("probability", Kind::kProbability, "Hit this share of the frames, such as 0.01 or 1%"),
      number("seed", "Seed for probability, and for the bit to corrupt (1)", UINT64_MAX)};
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
  session.show(Record().add("fault", index));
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

Listing list_counts(uint64_t matched, uint64_t hits) {
  return Listing()
      .add(number("matched", "Frames that matched the rule", UINT64_MAX), matched)
      .add(number("hits", "Frames that got the fault", UINT64_MAX), hits);
}

Record record_of(const Rule& rule) { return list_counts(rule.matched, rule.hits).record(); }

void show_faults(Session& session, const Call& /*call*/) {
  session.here().frame_hook().edit([&](FaultRules& rules) {
    for (const auto& [index, rule] : rules.rules()) {
      session.show(
          record_of(rule).add("fault", index).add_text("rule", rule.text),
          text(index, ": ", app::printable(rule.text), ": ", record_of(rule).as_line(), "\n"));
    }
    if (rules.overflows() != 0)
      session.print(text(rules.overflows(), " frames were lost, as too many were being delayed\n"));
  });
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
  const Parameter way = choice("direction", kDirections);
  const Parameter which = number("number", {});
  const Parameters only = selectors();
  const Parameters counts = list_counts(0, 0).conditions();
  return {
      Command("fault drop", {way}, only, "Drop frames", add_fault<kDrop>),
      Command("fault duplicate", {way}, only, "Deliver frames twice", add_fault<kDuplicate>),
      Command("fault delay", {way, value("time", Kind::kTime)}, only, "Delay frames",
              add_fault<kDelay>),
      Command("fault reorder", {way},
              only + Parameters{number("by", "Frames that overtake it, within 50 ms (1)")},
              "Let later frames overtake a frame", add_fault<kReorder>),
      Command("fault corrupt", {way}, only, "Flip a bit, so that the ICRC is wrong",
              add_fault<kCorrupt>),
      Command("fault mark", {way}, only, "Set ECN's 'congestion experienced'", add_fault<kMark>),
      Command("fault rewrite",
              {way,
               choice("field", field_names()),
               {"value", Kind::kText, "VALUE", "The new value, or +N or -N"}},
              only, "Change a header field, keeping the ICRC valid", add_rewrite),
      Command("fault answer nak", {choice("code", kNakCodes, {}, 31)}, only,
              "Answer requests with a NAK", add_fault<kNak>),
      Command("fault answer rnr", {number("timer", "The RNR timer code, 0 to 31", 31)}, only,
              "Answer requests with an RNR NAK", add_fault<kRnr>),
      Command("fault answer credits", {credit_count({})}, only,
              "Set the credits in the ACK of requests", add_fault<kCredits>),
      Command("fault answer silence", {}, only, "Ignore requests", add_fault<kSilence>),
      Command("show faults", {}, {}, "List the fault rules and their hits", show_faults),
      Command("remove fault", {which}, {}, "Remove one fault rule", remove_fault),
      Command("clear faults", {}, {}, "Remove all fault rules", clear_faults),
      Command("expect fault", {which}, counts + Parameters{within_option()},
              "Wait until a rule's counts meet the conditions", expect_fault),
  };
}

}  // namespace uroce::testpmd::prompt
