// Ports, their addresses and neighbours, their counters and their events.
#include <fmt/core.h>

#include "app/testpmd/prompt/commands/commands.h"
#include "app/testpmd/prompt/node/names.h"

namespace uroce::testpmd::prompt {
namespace {

/// Calls `visit` for each port that the call names, after a heading if there is a title.
void for_ports(Session& session, const Call& call, std::string_view title,
               const std::function<void(Node&)>& visit) {
  const std::string word = call.has("port") ? call.text("port") : "all";
  const size_t count = session.nodes().size();
  Words known{"all"};
  for (size_t port = 0; port < count; ++port) known.push_back(std::to_string(port));
  if (std::ranges::count(known, word) == 0) {
    refuse(ENODEV, "there is no port ", quote(word), ": give one of ", join(known, ", "));
  }
  size_t port = 0;
  for (Node& node : session.nodes()) {
    if (word == "all" || word == std::to_string(port)) {
      const std::string side = name_of(sides(), static_cast<uint64_t>(node.side()));
      if (!title.empty()) print(text(title, " of port ", port, " (", side, ")\n"));
      visit(node);
    }
    ++port;
  }
}

std::string mac_text(const uint8_t* bytes) { return to_string(load<MacAddress>(bytes)); }

void show_info(Session& session, const Call& call) {
  for_ports(session, call, "Details", [](Node& node) {
    const ibv_port_attr port = node.query_port();
    Record record;
    record.add_text("device", node.context()->device->name)
        .add_text("link", port.state == IBV_PORT_ACTIVE ? "up" : "down")
        .add("path-mtu", mtu_bytes(port.active_mtu));
    const std::vector<ibv_gid_entry> gids = node.gids();
    if (uroce_next_hop own{.size = sizeof own}; node.is_uroce() && !gids.empty()) {
      const std::string address = Address(gids.back().gid).str();
      if (uroce_query_next_hop(node.context(), address.c_str(), &own) == 0) {
        record.add_text("mac", mac_text(own.source_mac));
      }
      const auto has = [&](uint32_t bit) { return (node.recovery & bit) != 0; };
      record.add("engines", uroce_engine_count(node.context()))
          .add_text("textbook", has(UROCE_DEVICE_TEXTBOOK_RECOVERY) ? "on" : "off")
          .add_text("congestion-control", has(UROCE_DEVICE_NO_CONGESTION_CONTROL) ? "off" : "on");
    }
    for (const ibv_gid_entry& entry : gids) {
      record.add_text(text("gid-", entry.gid_index), Address(entry.gid).str());
    }
    print(record.as_list());
  });
}

void add_rates(Record& record, const Record& before, Interval elapsed) {
  for (const std::string_view way : {"rx", "tx"}) {
    const auto per_second = [&](std::string_view unit) {
      const Field* now = record.find(text(way, unit));
      const Field* then = before.find(text(way, unit));
      return now && then ? static_cast<double>(now->number - then->number) / seconds(elapsed) : 0;
    };
    record.add(text(way, "_pps"), static_cast<uint64_t>(per_second("_packets")));
    record.add(text(way, "_bps"), static_cast<uint64_t>(8 * per_second("_bytes")));
  }
}

void show_stats(Session& session, const Call& call) {
  static constexpr std::array<std::string_view, 10> kChief{"rx_packets",
                                                           "rx_bytes",
                                                           "tx_packets",
                                                           "tx_bytes",
                                                           "retransmitted_packets",
                                                           "out_of_sequence",
                                                           "duplicate_request",
                                                           "out_of_buffer",
                                                           "rx_icrc_errors",
                                                           "tx_discards"};
  for_ports(session, call, "Statistics", [](Node& node) {
    Record record = node.counters();
    // Each driver has names of its own.
    if (!node.is_uroce()) return print(record.as_list());
    std::erase_if(record.fields,
                  [](const Field& each) { return std::ranges::count(kChief, each.name) == 0; });
    const Instant now = Clock::now();
    if (const auto before = std::exchange(node.last_shown, {{record, now}})) {
      add_rates(record, before->first, now - before->second);
    }
    print(record.as_list());
  });
}

void show_xstats(Session& session, const Call& call) {
  for_ports(session, call, "Counters", [&call](Node& node) {
    Record record = node.counters();
    if (!call.has("zeros")) {
      std::erase_if(record.fields, [](const Field& each) { return each.number == 0; });
    }
    print(record.as_list());
  });
}

void clear_stats(Session& session, const Call& call) {
  for_ports(session, call, {}, &Node::clear_counters);
}

template <int (*kVerb)(ibv_context*)>
void control_port(Session& session, const Call& call) {
  for_ports(session, call, {}, [&call](Node& node) {
    must(kVerb(node.device().context()), text(split_words(call.command->name)[1], " the port"));
  });
}

template <int (*kVerb)(ibv_context*, const char*)>
void change_address(Session& session, const Call& call) {
  must(kVerb(session.here().device().context(), call.text("address").c_str()), call.command->name);
}

void show_addresses(Session& session, const Call& /*call*/) {
  for (const ibv_gid_entry& entry : session.here().gids()) {
    print(text("gid ", entry.gid_index, " ", Address(entry.gid).str(), "\n"));
  }
}

void change_neighbour(Session& session, const Call& call) {
  const std::string mac = call.text("mac");
  must(uroce_set_neighbour(session.here().device().context(), call.text("address").c_str(),
                           mac.empty() ? nullptr : mac.c_str()),
       call.command->name);
}

void show_neighbours(Session& session, const Call& call) {
  ibv_context* context = session.here().device().context();
  uroce_neighbour one{.size = sizeof one};
  for (const ibv_gid* after = nullptr;; after = &one.address) {
    const int error = uroce_query_neighbour(context, after, &one);
    if (error == ENOENT) return;
    must(error, call.command->name);
    Record record;
    record.add_text("address", Address(one.address).str()).add_text("state", one.state);
    if (load<MacAddress>(one.mac) != MacAddress{}) record.add_text("mac", mac_text(one.mac));
    print(record.as_line() + "\n");
  }
}

void show_next_hop(Session& session, const Call& call) {
  const Address address = session.destination(call);
  const uroce_next_hop hop = next_hop(session, address);
  Record record;
  record.add_text("address", address.str())
      .add_text("mac", mac_text(hop.mac))
      .add_text("from", Address(hop.source).str());
  if (hop.vlan_id >= 0) record.add("vlan", hop.vlan_id);
  print(record.as_line() + "\n");
}

void set_pkey(Session& session, const Call& call) {
  must(uroce_set_pkey(session.here().device().context(), call.number("index"), call.number("pkey")),
       "set the P_Key");
}

/// `kSets` is the position of the switch that sets the flag.
template <uint32_t kFlag, bool kSets>
void set_recovery(Session& session, const Call& call) {
  Node& node = session.here();
  const bool sets = (call.number("switch") != 0) == kSets;
  const uint32_t flags = (node.recovery & ~kFlag) | (sets ? kFlag : 0);
  must(uroce_set_recovery(node.device().context(), flags), call.command->name);
  node.recovery = flags;
}

void expect_counter(Session& session, const Call& call) {
  std::string name = call.text("counter");
  std::ranges::replace(name, '-', '_');
  const auto relation = static_cast<Relation>(call.number("relation"));
  uint64_t count = 0;
  const auto met = [&] {
    const Record all = session.here().counters();
    count = all.at(name).number;
    return holds(count, relation, call.number("value"));
  };
  if (!session.wait_until(met, session.timeout(call)))
    fail_expectation(call, text("it is ", count));
}

void show_events(Session& session, const Call& /*call*/) {
  for (const Record& event : std::exchange(session.here().events(), {})) {
    print(event.as_line() + "\n");
  }
}

std::optional<Record> take_event(Session& session, const Call& call, Interval timeout) {
  std::deque<Record>& events = session.here().events();
  const auto find = [&] {
    return std::ranges::find_if(events,
                                [&](const Record& one) { return one.mismatch(call).empty(); });
  };
  if (!session.wait_until([&] { return find() != events.end(); }, timeout)) return std::nullopt;
  const auto found = find();
  session.latest["event"] = *found;
  events.erase(found);
  return session.latest["event"];
}

void expect_event(Session& session, const Call& call) {
  if (take_event(session, call, session.timeout(call))) return;
  Words others;
  for (const Record& event : session.here().events()) others.push_back(event.as_line());
  fail_expectation(call, others.empty() ? "none came" : "there came only: " + join(others, ", "));
}

void expect_no_event(Session& session, const Call& call) {
  if (const auto event = take_event(session, call, quiet_time(call))) {
    fail_expectation(call, "there came " + event->as_line());
  }
}

}  // namespace

uroce_next_hop next_hop(Session& session, const Address& destination) {
  ibv_context* context = session.here().device().context();
  uroce_next_hop hop{.size = sizeof hop};
  int error = 0;
  session.wait_until(
      [&] {
        error = uroce_query_next_hop(context, destination.str().c_str(), &hop);
        return error != EINPROGRESS;
      },
      session.settings.timeout);
  must(error, text("reach ", destination.str()));
  return hop;
}

Commands port_commands() {
  const Parameter port = omissible({"port", Kind::kKeyword, "PORT", "A port's number, or all"});
  const Parameter prefix{"address", Kind::kText, "ADDR/LEN"};
  const Parameter address = value("address", Kind::kAddress);
  const Parameter event = conditions({choice("event", event_types(), "Any of these")}).front();
  const Parameter on = conditions({named("on", "QP|CQ|SRQ", "What it befell")}).front();
  return {
      {"show port info", {port}, {}, "The link, MAC and addresses", show_info},
      {"show port stats", {port}, {}, "Chief counters, and rates since last shown", show_stats},
      {"show port xstats",
       {port},
       {flag("zeros", "Those that are zero too")},
       "Every counter",
       show_xstats},
      {"clear port stats", {port}, {}, "Count from zero", clear_stats},
      {"clear port xstats", {port}, {}, "The same", clear_stats},
      {"port stop", {port}, {}, "Take the link down; QPs stay", control_port<uroce_stop_port>},
      {"port start", {port}, {}, "Bring it up again", control_port<uroce_start_port>},
      {"port reset", {port}, {}, "Reset the NIC", control_port<uroce_reset_port>},
      {"add address", {prefix}, {}, "Give the port an address", change_address<uroce_add_address>},
      {"remove address", {prefix}, {}, "Take one away", change_address<uroce_remove_address>},
      {"show addresses", {}, {}, "The GID table", show_addresses},
      {"add neighbour",
       {address, value("mac", Kind::kMac)},
       {},
       "One that is never asked for",
       change_neighbour},
      {"remove neighbour", {address}, {}, "Forget one", change_neighbour},
      {"show neighbours", {}, {}, "Those that the port knows or looks for", show_neighbours},
      {"show next-hop",
       {omissible(value("to", Kind::kAddress))},
       {},
       "Look up the next hop to an address, or to the peer",
       show_next_hop},
      {"set pkey",
       {number("index", "The index", 15), number("pkey", "The key", UINT16_MAX)},
       {},
       "Set an entry of the P_Key table",
       set_pkey},
      {"set textbook",
       {choice("switch", on_or_off())},
       {},
       "Plain go-back-N; only while there is no QP",
       set_recovery<UROCE_DEVICE_TEXTBOOK_RECOVERY, true>},
      {"set congestion-control",
       {choice("switch", on_or_off())},
       {},
       "ECN, CNPs and the delay window; likewise",
       set_recovery<UROCE_DEVICE_NO_CONGESTION_CONTROL, false>},
      {"expect counter",
       {{"counter", Kind::kKeyword, "COUNTER"},
        choice("relation", relations()),
        number("value", {}, UINT64_MAX)},
       {within_option()},
       "Wait for a count since the last clearing",
       expect_counter},
      {"show events", {}, {}, "Take the events of the device and the CM", show_events},
      {"expect event", {event}, {on, within_option()}, "Take such an event", expect_event},
      {"expect no event",
       {omissible(event)},
       {on, for_option()},
       "Fail at such an event",
       expect_no_event},
  };
}

}  // namespace uroce::testpmd::prompt
