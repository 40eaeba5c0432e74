// Running traffic in the background. Its settings are the command line's options.
#include <fmt/core.h>

#include "app/testpmd/options/options.h"
#include "app/testpmd/prompt/commands/commands.h"
#include "app/testpmd/prompt/language/listing.h"

namespace uroce::testpmd::prompt {
namespace {

/// By their names at the prompt, where --no-check is `set check off`.
std::vector<std::pair<std::string, app::Option>> settable_options(RunOptions& run) {
  std::vector<app::OptionGroup> groups = run_options(run);
  groups.push_back(long_run_options(run));
  std::vector<std::pair<std::string, app::Option>> all;
  for (const app::OptionGroup& group : groups) {
    for (const app::Option& option : group.options)
      all.emplace_back(option.name == "--no-check" ? "check" : option.name.substr(2), option);
  }
  return all;
}

/// The options of the command line, and then these changes.
RunOptions with_changes(RunOptions run, const std::map<std::string, std::string>& changes) {
  if (changes.contains("op")) run.operations.clear();
  if (changes.contains("size")) run.sizes.clear();
  for (const auto& [name, option] : settable_options(run)) {
    const auto change = changes.find(name);
    if (change == changes.end()) continue;
    const std::string word = option.value.empty() ? lower_case(change->second) : change->second;
    const std::string opposite = word == "on" ? "off" : "on";
    option.set(name == "check" ? opposite : word);
  }
  return run;
}

/// Two defaults differ from those of the command line.
std::string help_at_prompt(const std::string& name, const std::string& help) {
  if (name == "check") return "Fill and check the data (on)";
  if (name != "op" && name != "duration") return help;
  return help.substr(0, help.rfind(" (")) +
         (name == "op" ? " (send)" : " (until stop; 1 for a list)");
}

void set_traffic_option(Session& session, const Call& call) {
  const std::string name = split_words(call.command->name).back();
  std::map<std::string, std::string> changes = session.traffic_options;
  changes[name] = call.text("value");
  if (keyword(changes[name]) == "default") changes.erase(name);
  with_changes(session.settings.run, changes);
  session.traffic_options = changes;
}

Settings traffic_settings(Session& session) {
  const Node& first = session.nodes().front();
  Settings settings = session.settings;
  settings.run = with_changes(settings.run, session.traffic_options);
  settings.role = first.peer && first.side() == Side::kTester ? Role::kInitiator : Role::kTarget;
  settings.peer = first.peer;
  make_plans(settings);
  return settings;
}

void show_config(Session& session, const Call& /*call*/) {
  for (const Plan& plan : traffic_settings(session).plans) {
    Record record;
    record.add_text("op", plan.name())
        .add("size", plan.size)
        .add_choice("transport", plan.transport, kQpTypes);
    record.add("qps", plan.qps).add("depth", plan.depth).add("batch", plan.batch);
    record.add_text("check", plan.check ? "on" : "off");
    for (const auto& [name, given] : session.traffic_options) {
      if (record.find(name) == nullptr) record.add_text(name, given);
    }
    session.show(record);
  }
}

Job& traffic_of(Session& session) {
  if (!session.traffic) refuse(ENOENT, "there is no traffic: 'start' it first");
  return *session.traffic;
}

/// Why traffic that has ended did not do what it was told to; or nothing.
std::string shortfall(Job& job) {
  const Outcome& outcome = job.outcome();
  if (!outcome.error.empty()) return outcome.error;
  const bool initiated = job.settings().role == Role::kInitiator;
  const size_t made = outcome.runs.size();
  if (made == 0 && !initiated) return "no initiator ran any traffic against this target";
  if (made != 0 && outcome.runs.front().messages == 0) return "no message was completed";
  if (!initiated || made == job.settings().plans.size()) return {};
  return text("only ", made, " of ", job.settings().plans.size(), " runs were made: wait for them ",
              "with 'expect traffic state done within TIME'");
}

void stop_traffic(Session& session, const Call& call) {
  Job& job = traffic_of(session);
  // An initiator gets the time to connect and begin, or to say why it cannot.
  const auto has_begun = [&] { return job.sample().run || job.done(); };
  if (job.settings().role == Role::kInitiator)
    session.wait_until(has_begun, 2 * session.settings.timeout);
  job.ask_to_stop();
  while (!session.wait_until([&] { return job.done(); }, session.settings.timeout)) continue;
  session.traffic_unjudged = false;
  const Outcome outcome{.runs = job.outcome().runs, .error = shortfall(job)};
  session.show(outcome);
  if (!outcome.error.empty()) fail_expectation(call, outcome.error);
}

void start_traffic(Session& session, const Call& call) {
  if (session.traffic && !session.traffic->done())
    refuse(EBUSY, "the traffic is running: 'stop' it first");
  if (std::exchange(session.traffic_unjudged, false) && !shortfall(*session.traffic).empty()) {
    fail_expectation(call, "the traffic before this failed: " + shortfall(*session.traffic));
  }
  static_cast<void>(session.here().device.uroce());
  const Settings settings = traffic_settings(session);
  session.traffic.reset();
  auto job = std::make_unique<Job>(settings, session.devices);
  for (size_t index = 0; Node & node : session.nodes()) {
    job->endpoint(index++).on_run_connected =
        std::bind_front(&FrameHook::follow_run, &node.frame_hook());
  }
  job->start(/*in_background=*/true);
  session.traffic = std::move(job);
  session.traffic_unjudged = true;
}

Listing list_traffic(std::string_view state, const Endpoint::Sample& sample,
                     std::string_view cause) {
  const RunResult run = sample.run.value_or(RunResult{});
  Listing list;
  list.add_text(value("state", Kind::kKeyword, "waiting, running, done or failed"), state);
  list.when(sample.run.has_value())
      .add_text(value("op", Kind::kKeyword, "The operation of this run"), run.plan.name())
      .add(number("size", "The bytes in each message"), run.plan.size)
      .add_real(value("seconds", Kind::kReal, "Since this run began"), seconds(run.elapsed), 1)
      .add(number("messages", "Completed in this run", UINT64_MAX), run.messages)
      .add(number("checked-bytes", "Checked in this run", UINT64_MAX), run.checked_bytes)
      .add_real(value("mmsg-per-s", Kind::kReal, "Millions of messages a second"),
                sample.rate.messages_per_second / 1e6, 3)
      .add_real(value("gb-per-s", Kind::kReal, "Gigabits of payload a second"),
                sample.rate.gigabits_per_second, 2);
  list.when(!cause.empty()).add_text(value("cause", Kind::kText, "Why it failed"), cause);
  return list;
}

Record traffic_record(Job& job) {
  const bool done = job.done();
  const Endpoint::Sample sample = job.sample();
  const std::string cause = done ? shortfall(job) : "";
  const char* ended = cause.empty() ? "done" : "failed";
  const char* under_way = sample.run ? "running" : "waiting";
  return list_traffic(done ? ended : under_way, sample, cause).record();
}

void show_traffic(Session& session, const Call& call) {
  Job& job = traffic_of(session);
  const Interval period =
      std::max<Interval>(call.time("every", std::chrono::seconds(1)), Endpoint::kSamplePeriod);
  for (Interval left = call.time("for");; left -= period) {
    const bool last = job.done() || left < period;
    session.show(traffic_record(job));
    if (last) return;
    session.wait_until([&] { return job.done(); }, period);
  }
}

void show_latency(Session& session, const Call& /*call*/) {
  constexpr uint64_t kLongestBar = 50;
  const std::optional<RunResult> run = traffic_of(session).sample().run;
  if (!run || run->latency.samples() == 0) return session.print("no samples\n");
  const Histogram& latency = run->latency;
  Record quantiles;
  quantiles.add("samples", latency.samples());
  for (const auto& [name, fraction] : kQuantiles)
    quantiles.add_real(text(name, "-us"), seconds(latency.quantile(fraction)) * 1e6, 2);
  session.show(quantiles);
  const auto shortest = static_cast<uint64_t>(std::max<int64_t>(latency.quantile(0).count(), 1));
  for (Interval from(std::bit_floor(shortest)); from <= latency.quantile(1); from *= 2) {
    const uint64_t count = latency.samples_below(2 * from) - latency.samples_below(from);
    const uint64_t bar = (count * kLongestBar + latency.samples() - 1) / latency.samples();
    session.print(
        fmt::format("{:>12.2f} us {:>10} {}\n", seconds(from) * 1e6, count, std::string(bar, '#')));
  }
}

void expect_traffic(Session& session, const Call& call) {
  Job& job = traffic_of(session);
  expect_record(session, call, [&] {
    const bool over = job.done();
    Record record = traffic_record(job);
    if (call.has("state") && (over || record.find("cause") != nullptr))
      session.traffic_unjudged = false;
    if (const std::string mismatch = call.mismatch(record); over && !mismatch.empty()) {
      fail_expectation(call, text(mismatch, "\n  ", record.as_line()));
    }
    return record;
  });
}

}  // namespace

Commands traffic_commands() {
  const Parameters fields = list_traffic({}, {}, {}).conditions();
  Commands commands{
      Command("start", {}, {}, "Start traffic in the background; with no peer, be its target",
              start_traffic),
      Command("stop", {}, {}, "End the traffic, show its results, and fail if it did",
              stop_traffic),
      Command("show traffic", {},
              {value("for", Kind::kTime, "Keep showing the rates for this long"),
               value("every", Kind::kTime, "How often (1)")},
              "Show the traffic's state and rates", show_traffic),
      Command("show latency", {}, {}, "Show the traffic's latency quantiles and histogram",
              show_latency),
      Command("expect traffic", {}, fields + Parameters{within_option()},
              "Wait until the traffic meets the conditions", expect_traffic),
      Command("show config", {}, {}, "List the runs that 'start' would make", show_config),
  };
  static RunOptions unused;
  static const auto options = settable_options(unused);
  for (const auto& [name, option] : options) {
    const Parameter operand = option.value.empty()
                                  ? choice("value", kOnOrOff)
                                  : Parameter{"value", Kind::kRest, option.value, "Or 'default'"};
    commands.push_back(
        {"set " + name, {operand}, {}, help_at_prompt(name, option.help), set_traffic_option});
  }
  return commands;
}

}  // namespace uroce::testpmd::prompt
