#include "pmd/host/resolver.h"

namespace uroce::pmd {
namespace {

using Evidence = Neighbours::Evidence;

// RFC 5227's ANNOUNCE_NUM and ANNOUNCE_INTERVAL.
constexpr uint8_t kAnnouncements = 2;
constexpr Duration kAnnouncementInterval = std::chrono::seconds(2);

uint8_t option_type_for(const Discovery& message) {
  return message.header.type == Discovery::kSolicitation ? LinkAddressOption::kSource
                                                         : LinkAddressOption::kTarget;
}

// Returns whether the options are well formed.
bool find_link_address(Bytes options, uint8_t type, std::optional<MacAddress>& mac) {
  while (!options.empty()) {
    if (options.size() < sizeof(LinkAddressOption)) return false;
    const auto option = load<LinkAddressOption>(options.data());
    const size_t size = option.length * sizeof option;
    if (size == 0 || size > options.size()) return false;
    if (option.type == type) {
      if (size != sizeof option || !is_unicast(option.mac)) return false;
      mac = option.mac;
    }
    options = options.subspan(size);
  }
  return true;
}

}  // namespace

Outcome Resolver::take_arp(Bytes payload, Time now) {
  if (payload.size() < sizeof(Arp)) return Outcome::malformed;
  const auto arp = load<Arp>(payload.data());
  const bool is_request = arp.operation == Arp::kRequest;
  if (arp.format != Arp::kIpv4OverEthernet || !is_unicast(arp.sender_mac) ||
      (!is_request && arp.operation != Arp::kReply)) {
    return Outcome::malformed;
  }
  const MacAddress& own_mac = network_.status().mac;
  if (network_.addresses().contains(arp.sender)) {
    if (arp.sender_mac != own_mac) ++counters_.address_conflicts;
    return Outcome::noted;
  }
  const bool for_us = network_.addresses().contains(arp.target);
  // A host that probes for a free address has none yet.
  if (const IpAddress sender = IpAddress::from_v4(arp.sender); is_unicast(sender)) {
    const Evidence to_us = is_request ? Evidence::question : Evidence::answer;
    neighbours_.learn(sender, arp.sender_mac, for_us ? to_us : Evidence::announcement, now);
  }
  if (!for_us) return arp.sender == arp.target ? Outcome::noted : Outcome::for_another;
  if (!is_request || !answers_) return Outcome::noted;
  sender_.send(arp.sender_mac, {.operation = Arp::kReply,
                                .sender_mac = own_mac,
                                .sender = arp.target,
                                .target_mac = arp.sender_mac,
                                .target = arp.sender});
  return Outcome::answered;
}

// The checks are those of RFC 4861, section 7.1.
Outcome Resolver::take_discovery(const Datagram& datagram, Time now) {
  if (datagram.message.size() < sizeof(Discovery)) return Outcome::malformed;
  const auto message = load<Discovery>(datagram.message.data());
  std::optional<MacAddress> mac;
  if (datagram.hop_limit != Discovery::kHopLimit || message.header.code != 0 ||
      !is_unicast(message.target) || message.target.is_v4() || datagram.source.is_multicast() ||
      !find_link_address(datagram.message.subspan(sizeof message), option_type_for(message), mac)) {
    return Outcome::malformed;
  }
  if (message.header.type == Discovery::kSolicitation) {
    return take_solicitation(datagram, message.target, mac, now);
  }
  if (datagram.destination.is_multicast() && (message.flags & Discovery::kSolicited) != 0) {
    return Outcome::malformed;
  }
  return take_advertisement(message, mac, now);
}

Outcome Resolver::take_solicitation(const Datagram& datagram, const IpAddress& target,
                                    const std::optional<MacAddress>& mac, Time now) {
  const bool is_duplicate_check = datagram.source.is_unspecified();
  if (is_duplicate_check && (mac || datagram.destination != solicited_node(target))) {
    return Outcome::malformed;
  }
  if (!network_.addresses().contains(target)) return Outcome::for_another;
  if (is_duplicate_check) {
    if (!answers_) return Outcome::noted;
    send_announcement(target);
    return Outcome::answered;
  }
  const MacAddress peer = mac.value_or(datagram.peer);
  if (!is_unicast(peer)) return Outcome::malformed;
  if (mac) neighbours_.learn(datagram.source, *mac, Evidence::question, now);
  if (!answers_) return Outcome::noted;
  send_discovery(
      peer, target, datagram.source,
      {{Discovery::kAdvertisement}, Discovery::kSolicited | Discovery::kOverride, target});
  return Outcome::answered;
}

Outcome Resolver::take_advertisement(const Discovery& message, const std::optional<MacAddress>& mac,
                                     Time now) {
  if (network_.addresses().contains(message.target)) {
    if (mac != network_.status().mac) ++counters_.address_conflicts;
    return Outcome::noted;
  }
  // An answer to a unicast solicitation may leave out the MAC that we already have.
  const std::optional<MacAddress> known = neighbours_.known_mac(message.target);
  const std::optional<MacAddress> told = mac ? mac : known;
  if (told && (!known || told == known || (message.flags & Discovery::kOverride) != 0)) {
    const bool solicited = (message.flags & Discovery::kSolicited) != 0;
    neighbours_.learn(message.target, *told, solicited ? Evidence::answer : Evidence::announcement,
                      now);
  }
  return Outcome::noted;
}

void Resolver::announce(const IpAddress& address, Time now) {
  if (answers_) announcements_[address] = {now, kAnnouncements};
}

void Resolver::run_timers(Time now) {
  while (sender_.has_room()) {
    const std::optional<Neighbours::Request> next = neighbours_.next_request(now);
    if (!next) break;
    request(*next);
  }
  for (auto& [address, announcement] : announcements_) {
    if (announcement.due > now || !sender_.has_room()) continue;
    if (network_.addresses().contains(address)) send_announcement(address);
    announcement.due = now + kAnnouncementInterval;
    --announcement.left;
  }
  std::erase_if(announcements_, [](const auto& item) { return item.second.left == 0; });
}

Time Resolver::deadline() const {
  Time earliest = neighbours_.deadline();
  for (const auto& item : announcements_) earliest = std::min(earliest, item.second.due);
  return earliest;
}

void Resolver::request(const Neighbours::Request& request) {
  const std::optional<IpAddress> source = network_.addresses().on_link_with(request.target);
  if (!source) return;
  if (request.target.is_v4()) {
    sender_.send(request.mac.value_or(kBroadcastMac), {.operation = Arp::kRequest,
                                                       .sender_mac = network_.status().mac,
                                                       .sender = source->v4(),
                                                       .target = request.target.v4()});
    return;
  }
  const IpAddress destination = request.mac ? request.target : solicited_node(request.target);
  send_discovery(request.mac.value_or(destination.multicast_mac()), *source, destination,
                 {{Discovery::kSolicitation}, 0, request.target});
}

void Resolver::send_announcement(const IpAddress& address) {
  if (address.is_v4()) {
    sender_.send(kBroadcastMac, {.operation = Arp::kRequest,
                                 .sender_mac = network_.status().mac,
                                 .sender = address.v4(),
                                 .target = address.v4()});
  } else {
    send_discovery(kAllNodes.multicast_mac(), address, kAllNodes,
                   {{Discovery::kAdvertisement}, Discovery::kOverride, address});
  }
}

void Resolver::send_discovery(const MacAddress& peer, const IpAddress& source,
                              const IpAddress& destination, const Discovery& message) {
  const LinkAddressOption option{.type = option_type_for(message), .mac = network_.status().mac};
  sender_.send({peer, source, destination, kProtocolIcmp6, Discovery::kHopLimit}, message.header,
               {bytes_of(message.flags), bytes_of(message.target), bytes_of(option)});
}

}  // namespace uroce::pmd
