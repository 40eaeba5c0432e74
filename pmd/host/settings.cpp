#include "pmd/host/settings.h"

#include <algorithm>
#include <charconv>

#include "roce/base/error.h"

namespace uroce::pmd {
namespace {

constexpr uint16_t kLastVlanId = 4094;

template <class Parse>
auto parse_list(std::string_view list, Parse parse) {
  std::vector<decltype(parse(list))> items;
  while (!list.empty()) {
    const size_t end = std::min(list.find(','), list.size());
    items.push_back(parse(list.substr(0, end)));
    list.remove_prefix(std::min(list.find_first_not_of(' ', end + 1), list.size()));
  }
  return items;
}

PermanentNeighbour parse_neighbour(std::string_view text) {
  const size_t equals = text.find('=');
  if (equals == std::string_view::npos) {
    refuse(EINVAL, in_quotes(text),
           " is not a neighbour: write it like 192.0.2.2=02:00:00:00:00:02");
  }
  return {parse_address(text.substr(0, equals)), parse_mac(text.substr(equals + 1))};
}

void check_gateway(const HostSettings& settings, const IpAddress& gateway) {
  const auto same_family = [&](const IpAddress& other) { return other.is_v4() == gateway.is_v4(); };
  if (std::ranges::count_if(settings.gateways, same_family) > 1) {
    refuse(EINVAL, "there are two IPv", gateway.is_v4() ? 4 : 6, " gateways: give one at most");
  }
  if (std::ranges::count(settings.addresses, gateway, &Prefix::address) > 0) {
    refuse(EINVAL, "gateway ", gateway, " is the port's own address: give the router's");
  }
  const auto covers = [&](const Prefix& prefix) { return prefix.covers(gateway); };
  if (!is_link_local(gateway) && std::ranges::none_of(settings.addresses, covers)) {
    refuse(ENETUNREACH, "gateway ", gateway,
           " is on none of the port's subnets: check the addresses and their prefix lengths");
  }
}

}  // namespace

std::string in_quotes(std::string_view text) {
  constexpr size_t kLongest = 80;
  std::string shown(text.substr(0, kLongest));
  std::ranges::replace_if(shown, [](char c) { return c < ' ' || c > '~'; }, '?');
  return '"' + shown + (text.size() > kLongest ? "...\"" : "\"");
}

IpAddress parse_address(std::string_view text) {
  const std::optional<IpAddress> address = IpAddress::parse(text);
  if (!address) refuse(EINVAL, in_quotes(text), " is not an IPv4 or IPv6 address");
  if (!is_unicast(*address)) refuse(EINVAL, *address, " is not the address of a single host");
  return *address;
}

MacAddress parse_mac(std::string_view text) {
  const std::optional<MacAddress> mac = MacAddress::parse(text);
  if (!mac) {
    refuse(EINVAL, in_quotes(text), " is not a MAC address: write it like 02:00:00:00:00:01");
  }
  if (!is_unicast(*mac)) refuse(EINVAL, *mac, " is not the MAC address of a single host");
  return *mac;
}

Prefix parse_prefix(std::string_view text) {
  const size_t slash = text.find('/');
  Prefix prefix{parse_address(text.substr(0, slash))};
  const bool v4 = prefix.address.is_v4();
  if (slash == std::string_view::npos) {
    refuse(EINVAL, "address ", prefix.address, " has no prefix length: write it like ",
           Prefix{prefix.address, v4 ? 24U : 64U});
  }
  const std::string_view digits = text.substr(slash + 1);
  const auto [end, error] = std::from_chars(digits.begin(), digits.end(), prefix.length);
  const uint32_t longest = v4 ? 32 : 128;
  if (error != std::errc() || end != digits.end() || prefix.length > longest) {
    refuse(EINVAL, "the prefix length in ", in_quotes(text), " must be from 0 to ", longest);
  }
  return prefix;
}

HostSettings parse_settings(std::string_view addresses, std::string_view gateways,
                            std::string_view neighbours, uint16_t vlan_id) {
  if (vlan_id > kLastVlanId) {
    refuse(EINVAL, "VLAN ", vlan_id, " is out of range: give 1 to ", kLastVlanId,
           ", or 0 for none");
  }
  HostSettings settings{parse_list(addresses, parse_prefix), parse_list(gateways, parse_address),
                        parse_list(neighbours, parse_neighbour), vlan_id};
  for (const IpAddress& gateway : settings.gateways) check_gateway(settings, gateway);
  return settings;
}

}  // namespace uroce::pmd
