// Ports, their addresses and neighbours, their counters and their events.

#include "app/testpmd/prompt/commands/commands.h"

namespace uroce::testpmd::prompt {
namespace {

/// The ends that the call names, by the numbers of their ports.
std::map<size_t, Node*> ports_of(Session& session, const Call& call) {
  const std::string word = call.has("port") ? call.text("port") : "all";
  std::map<size_t, Node*> ports;
  for (size_t port = 0; Node & node : session.nodes()) {
    if (word == "all" || word == text(port)) ports[port] = &node;
    ++port;
  }
  if (!ports.empty()) return ports;
  refuse(ENODEV, "there is no port ", quote(word), ": give all, ",
         session.nodes().size() > 1 ? "0 or 1" : "or 0");
}

void show_ports(Session& session, const Call& call, std::string_view title,
                const std::function<Record(Node&)>& describe) {
  for (const auto& [port, node] : ports_of(session, call)) {
    Record record = describe(*node);
    const std::string side = name_of(kSides, static_cast<uint64_t>(node->side()));
    const std::string lines = text(title, " of port ", port, " (", side, ")\n", record.as_list());
    session.show(record.add("port", port), lines);
  }
}

std::string mac_text(const uint8_t* bytes) { return to_string(load<MacAddress>(bytes)); }

void show_info(Session& session, const Call& call) {
  show_ports(session, call, "Details", [](Node& node) {
    const ibv_port_attr port = node.device.query_port();
    Record record;
    record.add_text("device", node.device.context()->device->name)
        .add_text("link", port.state == IBV_PORT_ACTIVE ? "up" : "down")
        .add("path-mtu", mtu_bytes(port.active_mtu));
    const std::vector<ibv_gid_entry> gids = node.device.gids();
    if (uroce_next_hop own{.size = sizeof own}; node.device.is_uroce() && !gids.empty()) {
      const std::string address = to_string(address_of(gids.back().gid));
      if (uroce_query_next_hop(node.device.context(), address.c_str(), &own) == 0) {
        record.add_text("mac", mac_text(own.source_mac));
      }
      const auto has = [&](uint32_t bit) { return (node.recovery & bit) != 0; };
      record.add("engines", uroce_engine_count(node.device.context()))
          .add_text("textbook", has(UROCE_DEVICE_TEXTBOOK_RECOVERY) ? "on" : "off")
          .add_text("congestion-control", has(UROCE_DEVICE_NO_CONGESTION_CONTROL) ? "off" : "on");
    }
    for (const ibv_gid_entry& entry : gids) {
      record.add_text(text("gid-", entry.gid_index), to_string(address_of(entry.gid)));
    }
    return record;
  });
}

void add_rates(Record& record, const Record& gain, Interval elapsed) {
  for (const std::string_view way : {"rx", "tx"}) {
    const auto per_second = [&](std::string_view unit) {
      return static_cast<double>(gain.at(text(way, unit)).number) / seconds(elapsed);
    };
    record.add_real(text(way, "_pps"), per_second("_packets"), 0);
    record.add_real(text(way, "_bps"), 8 * per_second("_bytes"), 0);
  }
}

void show_stats(Session& session, const Call& call) {
  static constexpr auto kChief = std::to_array<std::string_view>(
      {"rx_packets", "rx_bytes", "tx_packets", "tx_bytes", "retransmitted_packets",
       "out_of_sequence", "duplicate_request", "out_of_buffer", "rx_icrc_errors", "tx_discards"});
  show_ports(session, call, "Statistics", [](Node& node) {
    Record record = node.counters();
    // Each driver has names of its own.
    if (!node.device.is_uroce()) return record;
    std::erase_if(record.fields,
                  [](const Field& each) { return std::ranges::count(kChief, each.name) == 0; });
    const Instant now = Clock::now();
    if (const auto before = std::exchange(node.last_shown, {{record, now}})) {
      add_rates(record, record.since(before->first), now - before->second);
    }
    return record;
  });
}

void show_xstats(Session& session, const Call& call) {
  show_ports(session, call, "Counters", [&call](Node& node) {
    Record record = node.counters();
    if (!call.has("zeros")) {
      std::erase_if(record.fields, [](const Field& each) { return each.number == 0; });
    }
    return record;
  });
}

void clear_stats(Session& session, const Call& call) {
  for (const auto& [port, node] : ports_of(session, call)) node->clear_counters();
}

template <int (*kVerb)(ibv_context*)>
void control_port(Session& session, const Call& call) {
  for (const auto& [port, node] : ports_of(session, call)) {
    must(kVerb(node->device.uroce()), text(split_words(call.command->name)[1], " the port"));
  }
}

template <int (*kVerb)(ibv_context*, const char*)>
void change_address(Session& session, const Call& call) {
  must(kVerb(session.here().device.uroce(), call.text("address").c_str()), call.command->name);
}

void show_addresses(Session& session, const Call& /*call*/) {
  for (const ibv_gid_entry& entry : session.here().device.gids()) {
    const std::string address = to_string(address_of(entry.gid));
    session.show(Record().add("gid", entry.gid_index).add_text("address", address),
                 text("gid ", entry.gid_index, " ", address, "\n"));
  }
}

void change_neighbour(Session& session, const Call& call) {
  const std::string mac = call.text("mac");
  must(uroce_set_neighbour(session.here().device.uroce(), call.text("address").c_str(),
                           mac.empty() ? nullptr : mac.c_str()),
       call.command->name);
}

void show_neighbours(Session& session, const Call& call) {
  ibv_context* context = session.here().device.uroce();
  uroce_neighbour one{.size = sizeof one};
  for (const ibv_gid* after = nullptr;; after = &one.address) {
    const int error = uroce_query_neighbour(context, after, &one);
    if (error == ENOENT) return;
    must(error, call.command->name);
    Record record;
    record.add_text("address", to_string(address_of(one.address))).add_text("state", one.state);
    if (load<MacAddress>(one.mac) != MacAddress{}) record.add_text("mac", mac_text(one.mac));
    session.show(record);
  }
}

void show_next_hop(Session& session, const Call& call) {
  const IpAddress address = session.destination(call);
  const uroce_next_hop hop = next_hop(session, address);
  Record record;
  record.add_text("address", to_string(address))
      .add_text("mac", mac_text(hop.mac))
      .add_text("from", to_string(address_of(hop.source)));
  if (hop.vlan_id >= 0) record.add("vlan", hop.vlan_id);
  session.show(record);
}

void set_pkey(Session& session, const Call& call) {
  must(uroce_set_pkey(session.here().device.uroce(), call.number("index"), call.number("pkey")),
       "set the P_Key");
}

/// `kSets` is the position of the switch that sets the flag.
template <uint32_t kFlag, bool kSets>
void set_recovery(Session& session, const Call& call) {
  Node& node = session.here();
  const bool sets = (call.number("switch") != 0) == kSets;
  const uint32_t flags = (node.recovery & ~kFlag) | (sets ? kFlag : 0);
  must(uroce_set_recovery(node.device.uroce(), flags), call.command->name);
  node.recovery = flags;
}

void expect_counter(Session& session, const Call& call) {
  const auto relation = static_cast<Relation>(call.number("relation"));
  Field count;
  const auto met = [&] {
    count = session.here().counters().at(call.text("counter"));
    return holds(count.number, relation, call.number("value"));
  };
  if (!session.wait_until(met, session.timeout(call)))
    fail_expectation(call, "it is " + count.text);
  session.show({{count}}, {});
}

void show_events(Session& session, const Call& /*call*/) {
  for (const Record& event : std::exchange(session.here().events(), {})) session.show(event);
}

std::optional<Record> take_event(Session& session, const Call& call, Interval timeout) {
  std::deque<Record>& events = session.here().events();
  const auto find = [&] {
    return std::ranges::find_if(events,
                                [&](const Record& one) { return call.mismatch(one).empty(); });
  };
  if (!session.wait_until([&] { return find() != events.end(); }, timeout)) return std::nullopt;
  Record event = *find();
  events.erase(find());
  session.remember("event", event);
  return event;
}

void expect_event(Session& session, const Call& call) {
  if (take_event(session, call, session.timeout(call))) return;
  Words others;
  for (const Record& event : session.here().events()) others.push_back(event.as_line());
  fail_expectation(
      call, others.empty() ? "no event came" : "the only events were: " + join(others, ", "));
}

void expect_no_event(Session& session, const Call& call) {
  if (const auto event = take_event(session, call, quiet_time(call))) {
    fail_expectation(call, "this event came: " + event->as_line());
  }
}

}  // namespace

uroce_next_hop next_hop(Session& session, const IpAddress& destination) {
  ibv_context* context = session.here().device.uroce();
  uroce_next_hop hop{.size = sizeof hop};
  int error = 0;
  session.wait_until(
      [&] {
        error = uroce_query_next_hop(context, to_string(destination).c_str(), &hop);
        return error != EINPROGRESS;
      },
      session.settings.timeout);
  must(error, text("reach ", destination));
  return hop;
}

Commands port_commands() {
  const Parameter port = omissible({"port", Kind::kKeyword, "PORT", "A port's number, or all"});
  const Parameter prefix{"address", Kind::kText, "ADDR/LEN"};
  const Parameter address = value("address", Kind::kAddress);
  const Parameter event = conditions({choice("event", kEventTypes, "Any of these events")}).front();
  const Parameter on =
      conditions({named("on", "QP|CQ|SRQ", "The object that the event is for")}).front();
  return {
      Command("show port info", {port}, {}, "Show the link state, MAC and addresses", show_info),
      Command("show port stats", {port}, {},
              "Show the main counters, and the rates since the last call", show_stats),
      Command("show port xstats", {port}, {flag("zeros", "Show those that are zero too")},
              "Show every counter that is not zero", show_xstats),
      Command("clear port stats", {port}, {}, "Reset the counters to zero", clear_stats),
      Command("clear port xstats", {port}, {}, "Reset the counters to zero", clear_stats),
      Command("port stop", {port}, {}, "Take the link down; QPs stay",
              control_port<uroce_stop_port>),
      Command("port start", {port}, {}, "Bring the link up again", control_port<uroce_start_port>),
      Command("port reset", {port}, {}, "Reset the NIC", control_port<uroce_reset_port>),
      Command("add address", {prefix}, {}, "Add an IP address", change_address<uroce_add_address>),
      Command("remove address", {prefix}, {}, "Remove an IP address",
              change_address<uroce_remove_address>),
      Command("show addresses", {}, {}, "Show the GID table", show_addresses),
      Command("add neighbour", {address, value("mac", Kind::kMac)}, {},
              "Add a static ARP or neighbour entry", change_neighbour),
      Command("remove neighbour", {address}, {}, "Remove a neighbour entry", change_neighbour),
      Command("show neighbours", {}, {}, "Show the neighbour table", show_neighbours),
      Command("show next-hop", {omissible(value("to", Kind::kAddress))}, {},
              "Resolve the next hop to an address, or to the peer", show_next_hop),
      Command("set pkey", {number("index", "The index", 15), number("pkey", "The key", UINT16_MAX)},
              {}, "Set an entry of the P_Key table", set_pkey),
      Command("set textbook", {choice("switch", kOnOrOff)}, {},
              "Recover by plain go-back-N; only while there is no QP",
              set_recovery<UROCE_DEVICE_TEXTBOOK_RECOVERY, true>),
      Command("set congestion-control", {choice("switch", kOnOrOff)}, {},
              "Use ECN, CNPs and the congestion window; only while there is no QP",
              set_recovery<UROCE_DEVICE_NO_CONGESTION_CONTROL, false>),
      Command("expect counter",
              {{"counter", Kind::kKeyword, "COUNTER"},
               choice("relation", kRelations),
               number("value", {}, UINT64_MAX)},
              {within_option()}, "Wait until a counter meets the condition", expect_counter),
      Command("show events", {}, {}, "Show and consume the async and CM events", show_events),
      Command("expect event", {event}, {on, within_option()},
              "Wait for an event that matches, and consume it", expect_event),
      Command("expect no event", {omissible(event)}, {on, for_option()}, "Fail if an event matches",
              expect_no_event),
  };
}

}  // namespace uroce::testpmd::prompt
