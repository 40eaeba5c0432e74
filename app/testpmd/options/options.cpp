#include "app/testpmd/options/options.h"

#include "app/testpmd/base/names.h"

namespace uroce::testpmd {
namespace {

using app::set_flag, app::set_number, app::set_size, app::Setter;

Setter add_operations(std::vector<Operation>& operations) {
  return [&operations](std::string_view list) {
    std::vector<Choice> names;
    names.reserve(kOperations.size());
    for (const OperationInfo& info : kOperations) names.push_back({info.name, names.size()});
    for (const std::string_view word : app::split_list(list)) {
      operations.push_back(static_cast<Operation>(app::parse_choice(word, names)));
    }
  };
}

Setter add_sizes(std::vector<uint32_t>& sizes) {
  return [&sizes](std::string_view list) {
    std::ranges::copy(app::parse_sizes(list, 0, kLargestMessage), std::back_inserter(sizes));
  };
}

Setter set_path_mtu(uint32_t& mtu) {
  return [&mtu](std::string_view word) {
    mtu = app::parse_size(word, 256, 4096);
    app::parse_choice(text(mtu), kPathMtus);
  };
}

/// `parse` takes the word, and then these arguments.
Setter set_parsed(auto& field, auto parse, auto... arguments) {
  return [=, &field](std::string_view word) { field = parse(word, arguments...); };
}

Setter set_duration(auto& field) { return set_parsed(field, app::parse_duration, 1000); }
Setter set_probability(double& field) { return set_parsed(field, app::parse_probability); }
Setter set_key(auto& field) { return set_parsed(field, app::parse_number, 0, UINT32_MAX); }
Setter set_choice(auto& field, Choices all) { return set_parsed(field, app::parse_choice, all); }

Setter set_device_flag(Settings& settings, uint32_t flag) {
  return [&settings, flag](std::string_view) { settings.device.flags |= flag; };
}

}  // namespace

std::vector<app::OptionGroup> run_options(RunOptions& run) {
  Plan& plan = run.plan;
  Faults& faults = plan.faults;
  return {
      {"Traffic",
       {{"--op", "LIST",
         "send, send-imm, write, write-imm, read, fetch-add, compare-swap (send,write,read)",
         add_operations(run.operations)},
        {"--size", "LIST", "Message sizes, such as 64,4k, or 64..1m in doubling steps (64k)",
         add_sizes(run.sizes)},
        {"--ping-pong", "", "Measure one-way SEND latency", set_flag(plan.ping_pong)},
        {"--request-reply", "", "The target answers each SEND, taking them from one SRQ",
         set_flag(plan.request_reply)},
        {"--bidirectional", "", "Both ends send at once, on the same QPs",
         set_flag(plan.bidirectional)},
        {"--rate", "RATE", "Send at this rate, such as 2Gbps or 100kmsg/s (no limit)",
         set_parsed(plan.rate, app::parse_rate)},
        {"--duration", "SECONDS", "Length of each run (1, unless --count is given)",
         set_duration(run.duration)},
        {"--count", "N", "Messages in each run", set_size(plan.count, 1, UINT64_MAX - 1)},
        {"--depth", "N", "Messages in flight on each QP (2 to 128, by size)",
         set_size(plan.depth, 1, kLargestDepth)},
        {"--batch", "N", "Messages in each post; the last is signalled (depth / 4, at most 32)",
         set_size(plan.batch, 1, kLargestDepth)},
        {"--qps", "LIST", "Numbers of QPs, such as 1,16 or 1..64 (1)",
         set_parsed(run.qp_counts, app::parse_sizes, 1, kMostQps)},
        {"--idle-qps", "N", "Extra QPs at each end that carry no traffic (0)",
         set_size(plan.idle_qps, 0, kMostIdleQps)},
        {"--region", "BYTES", "Sweep this much of the target's memory, with --no-check",
         set_size(plan.region, 0, kLargestRegion)},
        {"--inline", "BYTES", "Post messages up to this size inline (128)",
         set_size(plan.inline_limit)},
        {"--no-check", "", "Do not fill and check the data", set_flag(plan.check, false)}}},
      {"Queue pairs",
       {{"--transport", "TYPE", "rc, uc or ud (rc)",
         set_choice(plan.transport, Choices(kQpTypes).first(3))},
        {"--path-mtu", "BYTES", "256, 512, 1024, 2048 or 4096 (the largest that fits the link)",
         set_path_mtu(plan.path_mtu)},
        {"--qp-timeout", "N", "ACK timeout of 4.096 us * 2^N (14, which is 67 ms)",
         set_number(plan.qp_timeout, 1, 31)},
        {"--retry", "N", "Retries before the QP fails, 0 to 7 (7)", set_number(plan.retry, 0, 7)},
        {"--traffic-class", "N", "The IP header's DSCP and ECN byte (0)",
         set_number(plan.traffic_class)},
        {"--priority", "N", "The VLAN tag's priority, 0 to 7 (0)",
         set_number(plan.priority, 0, 7)}}},
      {"Impairment of the frames that each end sends",
       {{"--loss", "P", "Drop this share of frames, such as 0.01 or 1%",
         set_probability(faults.loss)},
        {"--duplicate", "P", "Send this share of frames twice",
         set_probability(faults.duplication)},
        {"--reorder", "P", "Send this share of frames late", set_probability(faults.reordering)},
        {"--corrupt", "P", "Corrupt this share of frames", set_probability(faults.corruption)},
        {"--seed", "N", "Seed of the impairments and the data (1)", set_number(plan.seed)}}}};
}

app::OptionGroup long_run_options(RunOptions& run) {
  return {"Long runs",
          {{"--stats-period", "SECONDS", "Print the rates, resends, NAKs and CNPs this often",
            set_duration(run.stats_period)},
           {"--keep-serving", "", "As the target, serve one initiator after another",
            set_flag(run.keep_serving)}}};
}

app::OptionGroup connection_options(Settings& settings) {
  return {"Connection",
          {{"--peer", "ADDR", "The other end's address; without it, this end listens",
            set_parsed(settings.peer, parse_ip)},
           {"--cm-port", "N", "The CM port to listen on or connect to (18515)",
            set_number(settings.cm_port, 1)}}};
}

app::OptionGroup manual_options(Settings& settings) {
  constexpr uint32_t kFirstOrdinaryQp = 2;
  constexpr uint32_t kLastOrdinaryQp = kMask24 - 1;
  FixedIds& local = settings.local;
  FixedIds& remote = settings.remote;
  return {
      "Connection by hand",
      {{"--remote-qpn", "N", "The peer's QP number: connect to it with no handshake",
        set_number(remote.first_qp, kFirstOrdinaryQp, kLastOrdinaryQp)},
       {"--remote-psn", "N", "The first PSN that the peer sends (0)",
        set_number(remote.psn, 0, kMask24)},
       {"--remote-rkey", "N", "The R_Key of the peer's memory", set_key(remote.rkey)},
       {"--remote-iova", "N", "The address of the peer's memory (0)", set_number(remote.address)},
       {"--qpn", "N", "This end's QP number",
        set_number(local.first_qp, kFirstOrdinaryQp, kLastOrdinaryQp)},
       {"--psn", "N", "The first PSN that this end sends (0)", set_number(local.psn, 0, kMask24)},
       {"--rkey", "N", "The R_Key of this end's memory", set_key(local.rkey)},
       {"--iova", "N", "The address of this end's memory (0)", set_number(local.address)},
       {"--target", "", "Receive the traffic instead of sending it",
        [&settings](std::string_view) { settings.role = Role::kTarget; }}}};
}

app::OptionGroup prompt_options(PromptOptions& prompt) {
  return {"Prompt",
          {{"-i", "", "Take commands from the terminal or a pipe", set_flag(prompt.interactive)},
           {"--interactive", "", "The same as -i", set_flag(prompt.interactive)},
           {"--cmdline-file", "FILE", "Run a script, then exit unless -i is given; may be repeated",
            [&prompt](std::string_view path) { prompt.scripts.emplace_back(path); }},
           {"--verbs-device", "NAME", "Run the commands on this RDMA device of the system",
            app::set_text(prompt.verbs_device)},
           {"--role", "ROLE", "Run the lines labelled tester: or peer: (peer with --verbs-device)",
            set_choice(prompt.role, kSides)},
           {"--junit", "FILE", "Write a JUnit XML report, with a test case for each check",
            app::set_text(prompt.junit)}}};
}

app::OptionGroup general_options(Settings& settings) {
  return {"General",
          {{"--timeout", "SECONDS", "Give up on a silent peer or a dead link after this long (5)",
            set_duration(settings.timeout)},
           {"--window", "N", "Packets that one QP may have unacknowledged",
            set_size(settings.device.window, 1)},
           {"--window-memory", "SIZE", "Memory for packets that arrive after a lost one (256M)",
            set_size(settings.device.window_memory, 64 * 1024)},
           {"--textbook", "", "Recover from loss by plain go-back-N",
            set_device_flag(settings, UROCE_DEVICE_TEXTBOOK_RECOVERY)},
           {"--no-congestion-control", "", "Turn off ECN, CNPs and the congestion window",
            set_device_flag(settings, UROCE_DEVICE_NO_CONGESTION_CONTROL)},
           {"--predictable-ids", "", "Count QP numbers and keys up from small values",
            set_device_flag(settings, UROCE_DEVICE_PREDICTABLE_IDS)},
           {"--json", "", "Print JSON: the results, or an object for each command",
            set_flag(settings.json)}}};
}

}  // namespace uroce::testpmd
