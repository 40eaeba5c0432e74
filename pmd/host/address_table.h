// A port's addresses, at their GID indices.
#pragma once

#include <algorithm>
#include <vector>

#include "pmd/host/prefix.h"

namespace uroce::pmd {

/// Index 0 always holds a link-local address. Others keep their index until they are removed.
class AddressTable {
 public:
  explicit AddressTable(const Prefix& link_local) : slots_{link_local} {}

  /// The order in which to add `prefixes`, so that GID 1 is the first IPv4 address among them.
  static std::vector<Prefix> in_gid_order(std::vector<Prefix> prefixes);

  /// Takes the lowest free index. Throws Error if the address is there or the table is full.
  void add(const Prefix& prefix);
  /// Returns what it removed. Throws Error if the address is not there, or is at index 0.
  Prefix remove(const IpAddress& address);
  void set_link_local(const Prefix& prefix) { slots_[0] = prefix; }

  [[nodiscard]] bool contains(const IpAddress& address) const {
    return !address.is_unspecified() &&
           std::ranges::find(slots_, address, &Prefix::address) != slots_.end();
  }
  [[nodiscard]] bool contains(Ipv4Bytes address) const {
    return std::ranges::find(v4_, std::bit_cast<uint32_t>(address)) != v4_.end();
  }

  [[nodiscard]] bool full() const;
  [[nodiscard]] const IpAddress& link_local() const { return slots_[0].address; }
  /// Without the free slots.
  [[nodiscard]] std::vector<Prefix> prefixes() const;
  [[nodiscard]] const std::vector<Prefix>& slots() const { return slots_; }
  /// With the free slots, as zeros.
  [[nodiscard]] std::vector<IpAddress> gids() const;

  /// Our address on the narrowest subnet that `other` is on.
  [[nodiscard]] std::optional<IpAddress> on_link_with(const IpAddress& other) const;
  /// Our first address that has the family of `other` and is not link-local.
  [[nodiscard]] std::optional<IpAddress> routable_like(const IpAddress& other) const;

 private:
  std::vector<Prefix> slots_;
  /// A copy of the IPv4 addresses, packed for the lookup that each received frame needs.
  std::vector<uint32_t> v4_;
};

}  // namespace uroce::pmd
