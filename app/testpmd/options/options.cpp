#include "app/testpmd/options/options.h"

#include <algorithm>

namespace uroce::testpmd {
namespace {

using app::set_flag;
using app::set_number;
using app::set_size;
using app::Setter;

Setter add_operations(std::vector<Operation>& operations) {
  return [&operations](std::string_view list) {
    std::array<std::string_view, kOperations.size()> names;
    std::ranges::transform(kOperations, names.begin(), &OperationInfo::name);
    for (const std::string_view word : app::split_list(list)) {
      operations.push_back(static_cast<Operation>(app::parse_choice(word, names)));
    }
  };
}

Setter add_sizes(std::vector<uint32_t>& sizes) {
  return [&sizes](std::string_view list) {
    for (const std::string_view word : app::split_list(list)) {
      sizes.push_back(app::parse_size(word, 0, kLargestMessage));
    }
  };
}

Setter set_path_mtu(uint32_t& mtu) {
  return [&mtu](std::string_view word) {
    static constexpr std::array<std::string_view, 5> kMtus{"256", "512", "1024", "2048", "4096"};
    mtu = 256U << app::parse_choice(std::to_string(app::parse_size(word, 256, 4096)), kMtus);
  };
}

Setter set_transport(bool& reliable) {
  return [&reliable](std::string_view word) {
    static constexpr std::array<std::string_view, 2> kTransports{"rc", "uc"};
    reliable = app::parse_choice(word, kTransports) == 0;
  };
}

Setter set_duration(auto& field) {
  return [&field](std::string_view word) { field = app::parse_duration(word); };
}

Setter set_probability(double& field) {
  return [&field](std::string_view word) { field = app::parse_probability(word); };
}

Setter set_key(std::optional<uint32_t>& key) {
  return [&key](std::string_view word) { key = app::parse_number(word, 0, UINT32_MAX); };
}

}  // namespace

app::OptionGroup traffic_options(RunOptions& run) {
  Plan& plan = run.plan;
  return {
      "Traffic",
      {
          {"--op", "LIST",
           "send, send-imm, write, write-imm, read, fetch-add, compare-swap (send,write,read)",
           add_operations(run.operations)},
          {"--size", "LIST", "Message sizes, such as 64,4k,1MiB (64k; 64 for --ping-pong)",
           add_sizes(run.sizes)},
          {"--ping-pong", "", "Measure one-way SEND latency", set_flag(plan.ping_pong)},
          {"--duration", "SECONDS", "Length of each run (1, unless --count is given)",
           set_duration(run.duration)},
          {"--count", "N", "Messages in each run", set_size(plan.count, 1, UINT64_MAX - 1)},
          {"--depth", "N", "Messages in flight on each QP (2 to 128, by size)",
           set_size(plan.depth, 1, kLargestDepth)},
          {"--batch", "N", "Messages posted at once, the last signalled (depth / 4, at most 32)",
           set_size(plan.batch, 1, kLargestDepth)},
          {"--qps", "N", "Queue pairs (1)", set_size(plan.qps, 1, kMostQps)},
          {"--idle-qps", "N", "More queue pairs at each end, which carry nothing (0)",
           set_size(plan.idle_qps, 0, kMostIdleQps)},
          {"--region", "BYTES", "Sweep this much of the target's memory, with --no-check",
           set_size(plan.region, 0, kLargestRegion)},
          {"--inline", "BYTES", "Post messages up to this size inline (128)",
           set_size(plan.inline_limit)},
          {"--no-check", "", "Do not fill and check the data", set_flag(plan.check, false)},
      }};
}

app::OptionGroup qp_options(Plan& plan) {
  return {
      "Queue pairs",
      {
          {"--transport", "TYPE", "rc or uc (rc)", set_transport(plan.reliable)},
          {"--path-mtu", "BYTES", "256, 512, 1024, 2048 or 4096 (the largest that fits the link)",
           set_path_mtu(plan.path_mtu)},
          {"--qp-timeout", "N", "Resend after 4.096 us * 2^N (14, which is 67 ms)",
           set_number(plan.qp_timeout, 1, 31)},
          {"--retry", "N", "Resends before giving up, 0 to 7 (7)", set_number(plan.retry, 0, 7)},
          {"--traffic-class", "N", "The IP header's DSCP and ECN byte (0)",
           set_number(plan.traffic_class)},
          {"--priority", "N", "The VLAN tag's priority, 0 to 7 (0)",
           set_number(plan.priority, 0, 7)},
      }};
}

app::OptionGroup fault_options(Plan& plan) {
  Faults& faults = plan.faults;
  return {"Impairment of the frames that each end sends",
          {
              {"--loss", "P", "Drop this share, such as 0.01 or 1%", set_probability(faults.loss)},
              {"--duplicate", "P", "Send this share twice", set_probability(faults.duplication)},
              {"--reorder", "P", "Send this share late", set_probability(faults.reordering)},
              {"--corrupt", "P", "Damage this share", set_probability(faults.corruption)},
              {"--seed", "N", "Picks the faults and the data (1)", set_number(plan.seed)},
          }};
}

app::OptionGroup connection_options(Settings& settings) {
  return {"Connection",
          {
              {"--peer", "ADDR", "The other end's address; without it, this end listens",
               [&settings](std::string_view word) { settings.peer = Address::parse(word); }},
              {"--cm-port", "N", "The port to listen on or connect to (18515)",
               set_number(settings.cm_port, 1)},
          }};
}

app::OptionGroup manual_options(Settings& settings) {
  constexpr uint32_t kFirstOrdinaryQp = 2;
  constexpr uint32_t kLastOrdinaryQp = kLargest24Bit - 1;
  FixedIds& local = settings.local;
  FixedIds& remote = settings.remote;
  return {"Connection by hand",
          {
              {"--remote-qpn", "N", "The peer's QP number: connect to it with no handshake",
               set_number(remote.first_qp, kFirstOrdinaryQp, kLastOrdinaryQp)},
              {"--remote-psn", "N", "The first PSN that the peer sends (0)",
               set_number(remote.psn, 0, kLargest24Bit)},
              {"--remote-rkey", "N", "The R_Key of the peer's memory", set_key(remote.rkey)},
              {"--remote-iova", "N", "The address of the peer's memory (0)",
               set_number(remote.address)},
              {"--qpn", "N", "This end's QP number",
               set_number(local.first_qp, kFirstOrdinaryQp, kLastOrdinaryQp)},
              {"--psn", "N", "The first PSN that this end sends (0)",
               set_number(local.psn, 0, kLargest24Bit)},
              {"--rkey", "N", "The R_Key of this end's memory", set_key(local.rkey)},
              {"--iova", "N", "The address of this end's memory (0)", set_number(local.address)},
              {"--target", "", "Receive the traffic instead of sending it",
               [&settings](std::string_view) { settings.role = Role::kTarget; }},
          }};
}

app::OptionGroup prompt_options(PromptOptions& prompt) {
  static constexpr std::array<std::string_view, 2> kRoles{"tester", "peer"};
  return {"Prompt",
          {
              {"-i", "", "Take commands from the terminal or a pipe", set_flag(prompt.interactive)},
              {"--interactive", "", "The same", set_flag(prompt.interactive)},
              {"--cmdline-file", "FILE", "Run a script, and leave unless -i; may be repeated",
               [&prompt](std::string_view path) { prompt.scripts.emplace_back(path); }},
              {"--verbs-device", "NAME", "Run the commands on this RDMA device of the system",
               app::set_text(prompt.verbs_device)},
              {"--role", "ROLE", "Whose lines to run: tester, or peer (with --verbs-device)",
               [&prompt](std::string_view word) { prompt.role = app::parse_choice(word, kRoles); }},
          }};
}

app::OptionGroup general_options(Settings& settings) {
  return {"General",
          {
              {"--timeout", "SECONDS", "How long to bear a silent peer or a dead link (5)",
               set_duration(settings.timeout)},
              {"--window", "N", "Packets that one QP may have unacknowledged",
               set_size(settings.device.window, 1)},
              {"--textbook", "", "Recover from loss by plain go-back-N",
               [&settings](std::string_view) {
                 settings.device.flags |= UROCE_DEVICE_TEXTBOOK_RECOVERY;
               }},
              {"--no-congestion-control", "", "No ECN, no CNPs and no delay window",
               [&settings](std::string_view) {
                 settings.device.flags |= UROCE_DEVICE_NO_CONGESTION_CONTROL;
               }},
              {"--predictable-ids", "", "Count QP numbers and keys up from small values",
               [&settings](std::string_view) {
                 settings.device.flags |= UROCE_DEVICE_PREDICTABLE_IDS;
               }},
              {"--json", "", "Print the results as JSON", set_flag(settings.json)},
          }};
}

}  // namespace uroce::testpmd
