// The generators: their settings, which are the command line's, and their live results.
#include <fmt/core.h>

#include "app/testpmd/options/options.h"
#include "app/testpmd/prompt/commands/commands.h"

namespace uroce::testpmd::prompt {
namespace {

std::vector<app::Option> run_options(RunOptions& run) {
  std::vector<app::Option> all;
  for (const auto& group : {traffic_options(run), qp_options(run.plan), fault_options(run.plan)}) {
    all.insert(all.end(), group.options.begin(), group.options.end());
  }
  return all;
}

/// The prompt has `set check off` for --no-check.
bool is_negative(const app::Option& option) { return option.name.starts_with("--no-"); }

std::string name_at_prompt(const app::Option& option) {
  return option.name.substr(is_negative(option) ? strlen("--no-") : strlen("--"));
}

/// Those of the command line, and then these.
RunOptions with_changes(RunOptions run, const std::map<std::string, std::string>& changes) {
  if (changes.contains("op")) run.operations.clear();
  if (changes.contains("size")) run.sizes.clear();
  if (changes.contains("ping-pong")) run.plan.ping_pong = false;
  if (changes.contains("check")) run.plan.check = true;
  for (const app::Option& option : run_options(run)) {
    const auto change = changes.find(name_at_prompt(option));
    if (change == changes.end()) continue;
    if (option.value.empty() && (change->second == "on") == is_negative(option)) continue;
    option.set(change->second);
  }
  return run;
}

/// Two defaults differ from those of the command line, and a switch goes the other way.
std::string help_at_prompt(const app::Option& option) {
  const std::string help = option.help.substr(0, option.help.rfind(" ("));
  if (option.name == "--no-check") return "Fill and check the data (on)";
  if (option.name == "--op") return help + " (send)";
  return option.name == "--duration" ? help + " (until stop)" : option.help;
}

void set_traffic_option(Session& session, const Call& call) {
  const std::string name = split_words(call.command->name).back();
  std::map<std::string, std::string> changes = session.traffic_options;
  changes[name] = lower_case(call.text("value"));
  if (changes[name] == "default") changes.erase(name);
  with_changes(session.settings.run, changes);
  session.traffic_options = changes;
}

std::vector<Plan> plans_of(RunOptions run) {
  if (run.operations.empty() && run.plan.reliable) run.operations = {Operation::kSend};
  return make_plans(run, Mode::kConnectionManager);
}

void show_config(Session& session, const Call& /*call*/) {
  const RunOptions run = with_changes(session.settings.run, session.traffic_options);
  for (const Plan& plan : plans_of(run)) {
    Record record;
    record.add_text("op", plan.name())
        .add("size", plan.size)
        .add_text("transport", plan.reliable ? "rc" : "uc")
        .add("qps", plan.qps)
        .add("depth", plan.depth)
        .add("batch", plan.batch)
        .add_text("check", plan.check ? "on" : "off");
    for (const auto& [name, given] : session.traffic_options) {
      if (record.find(name) == nullptr) record.add_text(name, given);
    }
    print(record.as_line() + "\n");
  }
}

void start_traffic(Session& session, const Call& /*call*/) {
  if (session.generator && !session.generator->done()) {
    refuse(EBUSY, "the traffic is running: 'stop' it first");
  }
  static_cast<void>(session.here().device());
  const RunOptions run = with_changes(session.settings.run, session.traffic_options);
  const Node& first = session.nodes().front();
  Settings settings = session.settings;
  settings.plans = plans_of(run);
  settings.duration = run.duration;
  settings.mode = session.nodes().size() > 1 ? Mode::kInProcess : Mode::kConnectionManager;
  settings.role = first.peer && first.side() == Side::kTester ? Role::kInitiator : Role::kTarget;
  settings.peer = settings.role == Role::kInitiator ? first.peer : std::nullopt;
  settings.timeout_given = false;
  session.generator.reset();
  session.generator = std::make_unique<Generator>(settings, session.nodes());
}

Generator& generator_of(Session& session) {
  if (!session.generator) refuse(ENOENT, "there is no traffic: 'start' it first");
  return *session.generator;
}

void stop_traffic(Session& session, const Call& call) {
  Generator& generator = generator_of(session);
  generator.ask_to_stop();
  while (!session.wait_until([&] { return generator.done(); }, session.settings.timeout)) continue;
  print(as_table(generator.outcome()));
  if (!generator.outcome().error.empty()) fail_expectation(call, generator.outcome().error);
}

void show_traffic(Session& session, const Call& call) {
  Generator& generator = generator_of(session);
  const Interval period =
      std::max<Interval>(call.time("every", std::chrono::seconds(1)), Monitor::kPeriod);
  for (Interval left = call.time("for");; left -= period) {
    const bool last = generator.done() || left < period;
    print(generator.record().as_line() + "\n");
    if (last) return;
    session.wait_until([&] { return generator.done(); }, period);
  }
}

void show_latency(Session& session, const Call& /*call*/) {
  constexpr uint64_t kLongestBar = 50;
  const std::optional<RunResult> run = generator_of(session).sample().run;
  if (!run || run->latency.samples() == 0) return print("no samples\n");
  const Histogram& latency = run->latency;
  const auto micro = [](Interval time) { return fmt::format("{:.2f}", seconds(time) * 1e6); };
  Record quantiles;
  quantiles.add("samples", latency.samples());
  for (const auto& [name, fraction] : kQuantiles) {
    quantiles.add_text(text(name, "-us"), micro(latency.quantile(fraction)));
  }
  print(quantiles.as_line() + "\n");
  const auto shortest = static_cast<uint64_t>(std::max<int64_t>(latency.quantile(0).count(), 1));
  for (Interval from(std::bit_floor(shortest)); from <= latency.quantile(1); from *= 2) {
    const uint64_t count = latency.samples_below(2 * from) - latency.samples_below(from);
    const uint64_t bar = (count * kLongestBar + latency.samples() - 1) / latency.samples();
    print(fmt::format("{:>12} us {:>10} {}\n", micro(from), count, std::string(bar, '#')));
  }
}

void expect_traffic(Session& session, const Call& call) {
  Generator& generator = generator_of(session);
  expect_record(session, call, [&] {
    const bool over = generator.done();
    Record record = generator.record();
    if (const std::string mismatch = record.mismatch(call); over && !mismatch.empty()) {
      fail_expectation(call, text(mismatch, "\n  ", record.as_line()));
    }
    return record;
  });
}

}  // namespace

Commands traffic_commands() {
  const Parameters fields =
      conditions({value("state", Kind::kKeyword, "waiting, running, done or failed"),
                  number("messages", "In this run", UINT64_MAX),
                  number("checked-bytes", "In this run", UINT64_MAX)});
  Commands commands{
      {"start",
       {},
       {},
       "Run traffic on the worker lcores; with no peer, serve as its target",
       start_traffic},
      {"stop", {}, {}, "End it, and show the results", stop_traffic},
      {"show traffic",
       {},
       {value("for", Kind::kTime, "Go on showing it for so long"),
        value("every", Kind::kTime, "How often (1)")},
       "Its rates at this moment",
       show_traffic},
      {"show latency", {}, {}, "Its latency, as quantiles and a histogram", show_latency},
      {"expect traffic",
       {},
       fields + Parameters{within_option()},
       "Wait until it is so",
       expect_traffic},
      {"show config", {}, {}, "The runs that 'start' would make", show_config},
  };
  static RunOptions unused;
  static const std::vector<app::Option> options = run_options(unused);
  for (const app::Option& option : options) {
    const Parameter operand = option.value.empty()
                                  ? choice("value", on_or_off())
                                  : Parameter{"value", Kind::kText, option.value, "Or default"};
    commands.push_back({"set " + name_at_prompt(option),
                        {operand},
                        {},
                        help_at_prompt(option),
                        set_traffic_option});
  }
  return commands;
}

}  // namespace uroce::testpmd::prompt
