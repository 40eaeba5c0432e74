#include "app/testpmd/options/settings.h"

#include <algorithm>

#include "app/testpmd/options/options.h"

namespace uroce::testpmd {
namespace {

constexpr const char* kDescription =
    "Runs RoCEv2 traffic, checks the data, and prints rates and latencies.\n"
    "With no port it makes both ends itself. With --udp, --iface, or the EAL's --vdev or -a, it\n"
    "is one end of a link: the initiator if it has a --peer, and otherwise the target.\n"
    "With -i or --cmdline-file it takes commands instead.";

void forbid(const app::OptionNames& given, std::initializer_list<std::string_view> names,
            std::string_view why) {
  for (const std::string_view name : names) {
    if (given.contains(name)) refuse(EINVAL, name, " ", why);
  }
}

void forbid(const app::OptionNames& given, const app::OptionGroup& group, std::string_view why) {
  for (const app::Option& option : group.options) forbid(given, {option.name}, why);
}

void choose_mode(Settings& settings, const app::OptionNames& given) {
  const bool on_interface = given.contains("--udp") || given.contains("--iface");
  if (!on_interface && !settings.eal.name_a_port()) {
    constexpr std::string_view kNoPort =
        "needs a port: give --iface or --udp, or name one before -- with the EAL's --vdev or -a";
    forbid(given, connection_options(settings), kNoPort);
    forbid(given, manual_options(settings), kNoPort);
    forbid(given, {"--ip", "--gateway", "--neighbour", "--mac", "--tap", "--port-id"}, kNoPort);
    return;
  }
  if (!on_interface && !given.contains("--ip")) {
    refuse(EINVAL, "the port needs an address: give --ip ADDR/LEN after --");
  }
  if (given.contains("--remote-qpn")) {
    settings.mode = Mode::kManual;
    if (!settings.peer) refuse(EINVAL, "--remote-qpn needs --peer, the address of that QP");
    forbid(given, {"--cm-port"}, "has no use in a connection by hand: leave it out");
    return;
  }
  settings.mode = Mode::kConnectionManager;
  settings.role = settings.peer ? Role::kInitiator : Role::kTarget;
  forbid(given, manual_options(settings), "is for a connection by hand: give --remote-qpn too");
}

void check_prompt(Settings& settings, const app::OptionNames& given) {
  forbid(given, manual_options(settings), "does not go with the prompt: use 'connect qp' there");
  if (given.contains("--verbs-device")) {
    constexpr std::string_view kOwn = "is for a uroce port, not for a --verbs-device";
    forbid(given, app::port_option_group(settings.port), kOwn);
    if (settings.eal.name_a_port()) refuse(EINVAL, "the EAL's --vdev or -a ", kOwn);
    return;
  }
  choose_mode(settings, given);
  if (settings.mode != Mode::kInProcess) return;
  forbid(given, {"--role"},
         "needs a port, as without one this process is both the tester and the peer");
}

void check_manual(const Settings& settings) {
  if (settings.plans.size() > 1) {
    refuse(EINVAL, "a connection by hand makes one run: give one --op, one --size and one --qps");
  }
  const Plan& plan = settings.plans.front();
  if (plan.bidirectional) refuse(EINVAL, "--bidirectional needs the CM: leave out --remote-qpn");
  if (plan.marks_batches()) {
    refuse(EINVAL, "a plain WRITE gives the target no completion, so it cannot be checked: ",
           "use --op write-imm, or --no-check");
  }
  if (settings.role == Role::kInitiator && plan.family() != Family::kSend &&
      !settings.remote.rkey) {
    refuse(EINVAL, "--op ", plan.name(), " needs --remote-rkey, the key of the peer's memory");
  }
  if (settings.role == Role::kTarget && plan.count != 0 && !plan.reliable() && !plan.notifies()) {
    refuse(EINVAL, "a target cannot --count plain UC WRITEs: use --op write-imm");
  }
  if (std::max(settings.local.first_qp, settings.remote.first_qp) + plan.qps > kMask24) {
    refuse(EINVAL, "--qps ", plan.qps,
           " would count past the last QP number: give a lower --qpn or --remote-qpn");
  }
}

/// Takes the EAL's share of the arguments, and returns ours. With no "--" the first one decides.
std::span<const std::string> split(std::span<const std::string> arguments,
                                   const app::Program& program, app::EalArguments& eal) {
  const auto divide = std::ranges::find(arguments, "--");
  if (divide == arguments.end() &&
      (arguments.empty() || app::nearest_option(program, arguments[0])))
    return arguments;
  eal = app::EalArguments({arguments.begin(), divide});
  for (const std::string& word : std::span(arguments.begin(), divide)) {
    const std::optional<std::string> ours = app::nearest_option(program, word);
    if (!ours) continue;
    const bool exact = word.substr(0, word.find('=')) == *ours;
    refuse(EINVAL, app::printable(word), " is not an EAL option: ",
           exact ? "put -- before it" : text("did you mean '", *ours, "', after --?"));
  }
  return {divide == arguments.end() ? divide : divide + 1, arguments.end()};
}

}  // namespace

void make_plans(Settings& settings) {
  RunOptions run = settings.run;
  Plan& plan = run.plan;
  if (run.keep_serving &&
      (settings.mode != Mode::kConnectionManager || settings.role != Role::kTarget)) {
    refuse(EINVAL, "--keep-serving is for a target: an end that has a port and no --peer");
  }
  const bool at_prompt = settings.prompt.wanted();
  if (run.operations.empty()) {
    run.operations = {plan.reliable() ? Operation::kSend : Operation::kSendImm};
    if (plan.reliable() && !plan.replies() && settings.mode != Mode::kManual && !at_prompt) {
      run.operations = {Operation::kSend, Operation::kWrite, Operation::kRead};
    }
  }
  if (run.sizes.empty() && plan.replies()) run.sizes = {64};
  if (run.sizes.empty()) run.sizes = {plan.transport == IBV_QPT_UD ? 1024U : 65536U};

  for (const Operation operation : run.operations) {
    plan.operation = operation;
    for (const uint32_t qps : run.qp_counts) {
      plan.qps = qps;
      for (const uint32_t size : run.sizes) {
        plan.size = size;
        validate(settings.plans.emplace_back(with_defaults(plan)));
        if (plan.family() == Family::kAtomic) break;
      }
    }
  }
  // At the prompt, a single run goes on until `stop`.
  if (!run.duration && plan.count == 0 && settings.role == Role::kInitiator &&
      (!at_prompt || settings.plans.size() > 1)) {
    settings.run.duration = std::chrono::seconds(1);
  }
}

std::optional<Settings> read_settings(std::span<const std::string> arguments) {
  Settings settings;
  RunOptions& run = settings.run;
  const std::vector<app::OptionGroup> run_groups = run_options(run);
  app::Program program{std::string(kProgram), "[EAL options] -- [options]", kDescription,
                       run_groups};
  program.groups.insert(
      program.groups.end(),
      {long_run_options(run), app::port_option_group(settings.port), connection_options(settings),
       manual_options(settings), prompt_options(settings.prompt), general_options(settings)});
  const auto given = app::parse_command_line(program, split(arguments, program, settings.eal));
  if (!given) return std::nullopt;

  app::check_port_options(*given);
  if (settings.prompt.wanted()) {
    check_prompt(settings, *given);
    return settings;
  }
  forbid(*given, {"--role", "--junit"}, "is for scripts: give --cmdline-file or -i");
  settings.device.flags |= UROCE_DEVICE_SINGLE_THREADED | UROCE_DEVICE_KEEPS_POLLING;
  choose_mode(settings, *given);
  settings.timeout_given = given->contains("--timeout");
  if (settings.mode == Mode::kConnectionManager && settings.role == Role::kTarget) {
    for (const app::OptionGroup& group : run_groups) {
      forbid(*given, group, "is for the initiator to decide: give it to the end that has --peer");
    }
    return settings;
  }
  if (run.plan.ping_pong) {
    forbid(*given, {"--depth", "--batch"}, "does not go with --ping-pong's single message");
  }
  if (run.plan.request_reply) forbid(*given, {"--batch"}, "does not go with --request-reply");
  make_plans(settings);
  if (settings.mode == Mode::kManual) check_manual(settings);
  return settings;
}

}  // namespace uroce::testpmd
