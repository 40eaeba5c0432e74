#include "pmd/host/own_network.h"

#include "roce/base/error.h"

namespace uroce::pmd {
namespace {

// Reading the tap is a system call, so the wait doubles for as long as it is quiet.
constexpr Duration kShortestTapWait = std::chrono::microseconds(16);
constexpr Duration kLongestTapWait = std::chrono::milliseconds(1);

}  // namespace

OwnNetwork::OwnNetwork(Adapter& adapter, const HostSettings& settings, std::unique_ptr<Tap> tap,
                       Counters& counters, Time now)
    : HostNetwork(adapter, settings.vlan_id, counters),
      adapter_(adapter),
      gateways_(settings.gateways),
      answers_(settings.answers),
      ask_application_(settings.next_hop),
      sender_(*this, counters),
      neighbours_(counters),
      resolver_(*this, neighbours_, sender_, counters, answers_),
      igmp_(GroupReporter::kIgmp, *this, sender_, counters),
      mld_(GroupReporter::kMld, *this, sender_, counters) {
  subscribe(IpAddress::from_v4({224, 0, 0, 1}), now);
  subscribe(kAllNodes, now);
  subscribe(solicited_node(addresses().link_local()), now);
  for (const Prefix& prefix : AddressTable::in_gid_order(settings.addresses)) {
    if (prefix.address != addresses().link_local()) add_address(prefix, now);
  }
  for (const auto& [address, mac] : settings.neighbours) set_neighbour(address, mac);
  tap_ = std::move(tap);
  if (tap_) next_tap_read_ = now;
  settle(now);
}

void OwnNetwork::add_address(const Prefix& prefix, Time now) {
  const std::lock_guard held(*this);
  const IpAddress& address = prefix.address;
  address_table().add(prefix);
  bool subscribed = false;
  try {
    if (!address.is_v4()) subscribe(solicited_node(address), now);
    subscribed = !address.is_v4();
    resolver_.announce(address, now);
    if (tap_) tap_->add_address(prefix);
  } catch (...) {
    if (subscribed) unsubscribe(solicited_node(address), now);
    address_table().remove(address);
    throw;
  }
  publish_addresses();
  settle(now);
}

void OwnNetwork::remove_address(const IpAddress& address, Time now) {
  const std::lock_guard held(*this);
  const Prefix prefix = address_table().remove(address);
  if (!address.is_v4()) unsubscribe(solicited_node(address), now);
  publish_addresses();
  if (tap_) tap_->remove_address(prefix);
}

void OwnNetwork::set_neighbour(const IpAddress& address, const std::optional<MacAddress>& mac) {
  const std::lock_guard held(*this);
  if (addresses().contains(address)) refuse(EINVAL, address, " is the port's own, not a neighbour");
  if (mac == status().mac) refuse(EINVAL, status().mac, " is the port's own, not a neighbour's");
  mac ? neighbours_.set_permanent(address, *mac) : neighbours_.forget(address);
  settle(Time());
}

std::optional<IpAddress> OwnNetwork::route(const IpAddress& destination) const {
  if (addresses().on_link_with(destination) || neighbours_.is_permanent(destination) ||
      ask_application_) {
    return destination;
  }
  for (const IpAddress& gateway : gateways_) {
    if (gateway.is_v4() == destination.is_v4() && addresses().on_link_with(gateway)) return gateway;
  }
  return std::nullopt;
}

wire::NextHop OwnNetwork::resolve(const IpAddress& /*source*/, const IpAddress& destination,
                                  Time now) {
  const std::optional<IpAddress> neighbour = route(destination);
  if (!neighbour) return {};
  if (ask_application_ && !neighbours_.is_permanent(destination))
    return ask_application_(destination);
  const wire::NextHop hop = neighbours_.find(*neighbour, now);
  set_deadline(std::min(deadline(), neighbours_.deadline()));
  return hop;
}

std::optional<IpAddress> OwnNetwork::choose_source(const IpAddress& destination) {
  const std::optional<IpAddress> neighbour = route(destination);
  if (!neighbour) return std::nullopt;
  const std::optional<IpAddress> near = addresses().on_link_with(*neighbour);
  if (near && is_link_local(*near) == is_link_local(destination)) return near;
  return addresses().routable_like(destination);
}

void OwnNetwork::subscribe(const IpAddress& group, Time now) {
  adapter_.add_group(group.multicast_mac());
  try {
    if (answers_) reporter_for(group).join(group, now);
  } catch (const std::bad_alloc&) {
    adapter_.remove_group(group.multicast_mac());
    throw;
  }
  settle(now);
}

void OwnNetwork::unsubscribe(const IpAddress& group, Time now) {
  adapter_.remove_group(group.multicast_mac());
  if (answers_) reporter_for(group).leave(group, now);
  settle(now);
}

void OwnNetwork::overhear(const Frame& frame, Time now) {
  handle(frame, now);
  settle(now);
}

void OwnNetwork::take(const Frame& frame, Time now) {
  const std::variant<Outcome, Counter> result = handle(frame, now);
  settle(now);
  const Outcome* outcome = std::get_if<Outcome>(&result);
  if (outcome != nullptr && *outcome == Outcome::answered) return;
  if (tap_) {
    ++(tap_->write(frame) ? counters().tap_to_kernel : counters().tap_drops);
    tap_interval_ = {};
    next_tap_read_ = now;
    set_deadline(now);
  } else if (outcome == nullptr) {
    ++(counters().*std::get<Counter>(result));
  } else if (*outcome != Outcome::noted) {
    ++(*outcome == Outcome::malformed ? counters().rx_bad_header : counters().rx_other_address);
  }
}

std::variant<Outcome, Counter> OwnNetwork::handle(const Frame& frame, Time now) {
  if (frame.header.type == wire::kEtherTypeArp) return resolver_.take_arp(frame.payload, now);
  const std::variant<Datagram, Counter> parsed = parse_datagram(frame);
  if (const Counter* reason = std::get_if<Counter>(&parsed)) return *reason;
  const auto& datagram = std::get<Datagram>(parsed);
  if (!datagram.destination.is_multicast() && !addresses().contains(datagram.destination)) {
    return Outcome::for_another;
  }
  const auto is = [&datagram](uint8_t protocol, uint8_t type) {
    return datagram.protocol == protocol && datagram.type() == type;
  };
  if (answers_ && (is(kProtocolIcmp, kEchoRequest) || is(kProtocolIcmp6, kEchoRequest6))) {
    return answer_echo(datagram);
  }
  if (is(kProtocolIcmp6, Discovery::kSolicitation) ||
      is(kProtocolIcmp6, Discovery::kAdvertisement)) {
    return resolver_.take_discovery(datagram, now);
  }
  if (is(kProtocolIgmp, kIgmpQuery) || is(kProtocolIcmp6, kMldQuery)) {
    const bool good = reporter_for(datagram.destination).take_query(datagram, now);
    return good ? Outcome::noted : Outcome::malformed;
  }
  return &Counters::rx_other_protocol;
}

// The reply goes back the way the request came, so that pings cannot fill the neighbour table.
Outcome OwnNetwork::answer_echo(const Datagram& request) {
  if (!is_unicast(request.source) || !is_unicast(request.peer)) return Outcome::malformed;
  const bool to_all = request.destination == kAllNodes;
  if (request.destination.is_multicast() && !to_all) return Outcome::for_another;
  const Envelope envelope{request.peer, to_all ? addresses().link_local() : request.destination,
                          request.source, request.protocol};
  const MessageHeader header{request.source.is_v4() ? kEchoReply : kEchoReply6};
  if (sender_.send(envelope, header, {request.message.subspan(sizeof header)})) {
    ++counters().echo_replies;
  }
  return Outcome::answered;
}

void OwnNetwork::follow_adapter(const Adapter::State& state, Time now) {
  wire::NetworkStatus next = status();
  if (state.up && (!next.link_up || state.active_member != active_member_)) {
    neighbours_.confirm_all(now);
    for (const Prefix& prefix : addresses().prefixes()) resolver_.announce(prefix.address, now);
    igmp_.rejoin_all(now);
    mld_.rejoin_all(now);
  }
  active_member_ = state.active_member;
  next.interface_index = tap_ ? tap_->interface_index() : 0;
  next.link_up = state.up;
  next.megabits_per_second = state.megabits_per_second;
  publish(std::move(next));
  settle(now);
}

void OwnNetwork::run_timers(Time now) {
  resolver_.run_timers(now);
  igmp_.run_timers(now);
  mld_.run_timers(now);
  if (now >= next_tap_read_) read_tap(now);
  settle(now);
}

void OwnNetwork::read_tap(Time now) {
  tap_interval_ = std::clamp(2 * tap_interval_, kShortestTapWait, kLongestTapWait);
  for (size_t i = 0; i < wire::kBurstSize && sender_.has_room(); ++i) {
    const std::optional<Frame> frame = tap_->read();
    if (!frame) break;
    if (sender_.forward(*frame)) ++counters().tap_from_kernel;
    tap_interval_ = {};
  }
  next_tap_read_ = now + tap_interval_;
}

Time OwnNetwork::protocol_deadline() const {
  return std::min({resolver_.deadline(), igmp_.deadline(), mld_.deadline()});
}

Rest OwnNetwork::rest() {
  const std::lock_guard held(*this);
  return {tap_ ? tap_->descriptor() : -1, protocol_deadline()};
}

void OwnNetwork::settle(Time now) {
  if (neighbours_.take_change(now)) advance_epoch();
  set_deadline(std::min(protocol_deadline(), next_tap_read_));
}

}  // namespace uroce::pmd
