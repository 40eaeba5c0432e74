#include "roce/cm/local_registry.h"

#include <algorithm>

#include "roce/base/error.h"

namespace uroce::cm {
namespace {

bool covers(const Binding& binding, const IpAddress& address) {
  const IpAddress& bound = binding.address.ip;
  if (!bound.is_unspecified()) return bound == address;
  return !binding.family_only || bound.is_v4() == address.is_v4();
}

bool clash(const Binding& one, const Binding& other) {
  if (one.reuse_address && other.reuse_address) return false;
  return covers(one, other.address.ip) || covers(other, one.address.ip);
}

template <class Iterator>
struct Range {
  std::pair<Iterator, Iterator> ends;

  [[nodiscard]] Iterator begin() const { return ends.first; }
  [[nodiscard]] Iterator end() const { return ends.second; }
};

}  // namespace

auto LocalRegistry::tenants(PortSpace space, uint16_t port) const {
  return Range<Ports::const_iterator>{ports_.equal_range({space, port})};
}

uint16_t LocalRegistry::free_port(PortSpace space) {
  // Fresh draws, as a walk from one draw would slow down on the runs that it builds.
  constexpr uint32_t kDraws = 64;
  for (uint32_t attempt = 0; attempt < kDraws + kEphemeralPorts; ++attempt) {
    const uint32_t offset = attempt < kDraws ? random_.below(kEphemeralPorts) : attempt - kDraws;
    const auto port = static_cast<uint16_t>(kFirstEphemeralPort + offset);
    if (!ports_.contains({space, port})) return port;
  }
  refuse(EADDRNOTAVAIL, "all ", kEphemeralPorts,
         " ephemeral ports are taken: destroy ids, or bind them to a port with REUSEADDR");
}

void LocalRegistry::check_free(IdHandle owner, const Binding& binding) const {
  for (const auto& [key, tenant] : tenants(binding.space, binding.address.port)) {
    if (tenant.owner != owner && clash(binding, tenant.binding)) {
      refuse(EADDRINUSE, binding.address, " is taken by an id that is bound to ",
             tenant.binding.address);
    }
  }
}

uint16_t LocalRegistry::bind(IdHandle owner, const Binding& binding) {
  Tenant tenant{owner, binding};
  uint16_t& port = tenant.binding.address.port;
  if (port == 0) port = free_port(binding.space);
  check_free(owner, tenant.binding);
  Ports fresh{{{binding.space, port}, tenant}};
  Ports::iterator& tenancy = tenancies_[owner];
  tenancy = ports_.insert(fresh.extract(fresh.begin()));
  return port;
}

void LocalRegistry::listen(IdHandle owner) {
  Tenant& tenant = tenancies_.at(owner)->second;
  Binding exclusive = tenant.binding;
  exclusive.reuse_address = false;
  check_free(owner, exclusive);
  tenant = {owner, exclusive, true};
}

void LocalRegistry::unbind(IdHandle owner) {
  if (const auto tenancy = tenancies_.extract(owner)) ports_.erase(tenancy.mapped());
}

bool LocalRegistry::has_listener(PortSpace space, uint16_t port) const {
  return std::ranges::any_of(tenants(space, port),
                             [](const auto& entry) { return entry.second.listening; });
}

std::optional<IdHandle> LocalRegistry::listener(PortSpace space,
                                                const SocketAddress& address) const {
  for (const auto& [key, tenant] : tenants(space, address.port)) {
    if (tenant.listening && covers(tenant.binding, address.ip)) return tenant.owner;
  }
  return {};
}

CommId LocalRegistry::allocate_id_from(uint32_t base, uint32_t random_bits) {
  if (taken_ids_.size() > random_bits - random_bits / 8) refuse(ENOMEM, "no CM id is free");
  for (;;) {
    const CommId id{base | (static_cast<uint32_t>(random_.next()) & random_bits)};
    if (id != CommId{} && taken_ids_.insert(id).second) return id;
  }
}

void LocalRegistry::release_id(CommId id) noexcept {
  taken_ids_.erase(std::exchange(resting_[longest_resting_], id));
  longest_resting_ = (longest_resting_ + 1) % kRestingIds;
}

std::optional<CommId> LocalRegistry::holder(const PeerName& name) const {
  const auto found = peers_.find(name);
  if (found == peers_.end()) return {};
  return found->second;
}

}  // namespace uroce::cm
