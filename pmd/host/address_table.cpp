#include "pmd/host/address_table.h"

#include <utility>

#include "roce/base/error.h"
#include "roce/wire/network.h"

namespace uroce::pmd {
namespace {

bool is_free(const Prefix& slot) { return slot == Prefix{}; }

}  // namespace

std::vector<Prefix> AddressTable::in_gid_order(std::vector<Prefix> prefixes) {
  const auto v4 = std::ranges::find_if(prefixes, &IpAddress::is_v4, &Prefix::address);
  if (v4 != prefixes.end()) std::rotate(prefixes.begin(), v4, v4 + 1);
  return prefixes;
}

void AddressTable::add(const Prefix& prefix) {
  if (contains(prefix.address)) refuse(EEXIST, "the port already has address ", prefix.address);
  if (full()) {
    refuse(ENOSPC, "the port has all of its ", wire::kMaxAddresses, " addresses: remove one first");
  }
  v4_.reserve(v4_.size() + 1);
  if (const auto slot = std::ranges::find_if(slots_, is_free); slot != slots_.end()) {
    *slot = prefix;
  } else {
    slots_.push_back(prefix);
  }
  if (prefix.address.is_v4()) v4_.push_back(std::bit_cast<uint32_t>(prefix.address.v4()));
}

Prefix AddressTable::remove(const IpAddress& address) {
  if (!contains(address)) refuse(EADDRNOTAVAIL, "the port has no address ", address);
  if (address == link_local()) refuse(EINVAL, address, " is GID 0, which cannot be removed");
  if (address.is_v4()) std::erase(v4_, std::bit_cast<uint32_t>(address.v4()));
  return std::exchange(*std::ranges::find(slots_, address, &Prefix::address), {});
}

bool AddressTable::full() const {
  return slots_.size() == wire::kMaxAddresses && std::ranges::none_of(slots_, is_free);
}

std::vector<Prefix> AddressTable::prefixes() const {
  std::vector<Prefix> used = slots_;
  std::erase_if(used, is_free);
  return used;
}

std::vector<IpAddress> AddressTable::gids() const {
  std::vector<IpAddress> gids(slots_.size());
  std::ranges::transform(slots_, gids.begin(), &Prefix::address);
  return gids;
}

std::optional<IpAddress> AddressTable::on_link_with(const IpAddress& other) const {
  if (is_link_local(other)) return link_local();
  const Prefix* best = nullptr;
  for (const Prefix& slot : slots_) {
    if (is_free(slot) || !slot.covers(other)) continue;
    if (best == nullptr || slot.length > best->length) best = &slot;
  }
  if (best == nullptr) return std::nullopt;
  return best->address;
}

std::optional<IpAddress> AddressTable::routable_like(const IpAddress& other) const {
  for (const Prefix& slot : slots_) {
    if (is_free(slot) || is_link_local(slot.address)) continue;
    if (slot.address.is_v4() == other.is_v4()) return slot.address;
  }
  return std::nullopt;
}

}  // namespace uroce::pmd
