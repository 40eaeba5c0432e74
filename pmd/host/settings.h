// A host's settings, and how to read them from a user's text.
#pragma once

#include <functional>
#include <vector>

#include "pmd/host/prefix.h"
#include "roce/wire/network.h"

namespace uroce::pmd {

struct PermanentNeighbour {
  IpAddress address;
  MacAddress mac;
};

struct HostSettings {
  std::vector<Prefix> addresses;
  std::vector<IpAddress> gateways;
  std::vector<PermanentNeighbour> neighbours;
  /// 0 is none.
  uint16_t vlan_id = 0;
  /// False if the application answers ARP, neighbour discovery and ping for our addresses.
  bool answers = true;
  /// If set, takes the place of routes and of neighbour resolution.
  std::function<wire::NextHop(const IpAddress& destination)> next_hop;
};

// Each throws Error if the text is malformed, or is not a unicast address.
IpAddress parse_address(std::string_view text);
MacAddress parse_mac(std::string_view text);
Prefix parse_prefix(std::string_view text);

/// Reads lists with commas between their items, and checks that they make sense together.
HostSettings parse_settings(std::string_view addresses, std::string_view gateways,
                            std::string_view neighbours, uint16_t vlan_id);

/// A user's text, quoted and made safe for one line of a message.
std::string in_quotes(std::string_view text);

}  // namespace uroce::pmd
