#include "roce/cm/local_registry.h"

#include <algorithm>

#include "roce/base/error.h"

namespace uroce::cm {
namespace {

uint32_t key_of(PortSpace space, uint16_t port) {
  return static_cast<uint32_t>(space) << 16 | port;
}

uint32_t key_of(const Binding& binding) { return key_of(binding.space, binding.address.port); }

bool covers(const Binding& binding, const IpAddress& address) {
  const IpAddress& bound = binding.address.ip;
  if (!bound.is_unspecified()) return bound == address;
  return !binding.family_only || bound.is_v4() == address.is_v4();
}

bool clash(const Binding& one, const Binding& other) {
  if (one.reuse_address && other.reuse_address) return false;
  return covers(one, other.address.ip) || covers(other, one.address.ip);
}

[[noreturn]] void refuse_as_taken(const Binding& binding, const Binding& other) {
  refuse(EADDRINUSE, binding.address, " is taken by an id that is bound to ", other.address);
}

[[noreturn]] void refuse_as_taken_elsewhere(const Binding& binding) {
  refuse(EADDRINUSE, binding.address, " is taken by another process of the device");
}

template <class Iterator>
struct Range {
  std::pair<Iterator, Iterator> ends;

  [[nodiscard]] Iterator begin() const { return ends.first; }
  [[nodiscard]] Iterator end() const { return ends.second; }
};

}  // namespace

auto LocalRegistry::bindings_of(PortSpace space, uint16_t port) const {
  return Range<Ports::const_iterator>{ports_.equal_range(key_of(space, port))};
}

void LocalRegistry::check_free(const Binding& binding, const BoundIds* ignored) const {
  for (const auto& [key, other] : bindings_of(binding.space, binding.address.port)) {
    if (&other != ignored && clash(binding, other.binding)) refuse_as_taken(binding, other.binding);
  }
}

uint16_t LocalRegistry::bind(IdHandle owner, const Binding& binding) {
  BoundIds*& entry = bound_ids_[owner];
  try {
    entry = binding.address.port != 0 ? add_chosen_port(binding) : add_ephemeral_port(binding);
  } catch (...) {
    bound_ids_.erase(owner);
    throw;
  }
  ++entry->count;
  return entry->binding.address.port;
}

auto LocalRegistry::try_add(const Binding& binding, bool needs_whole_port) -> BoundIds* {
  // Allocated first, so that nothing can fail once the claim is made.
  Ports fresh{{key_of(binding), {binding}}};
  if (ports_.size() + 1 >= ports_.bucket_count()) ports_.reserve(2 * ports_.bucket_count());
  if (!claim_binding(binding, needs_whole_port)) return nullptr;
  return &ports_.insert(fresh.extract(fresh.begin()))->second;
}

auto LocalRegistry::add_chosen_port(const Binding& binding) -> BoundIds* {
  check_free(binding);
  const auto [first, last] = ports_.equal_range(key_of(binding));
  const auto same =
      std::find_if(first, last, [&](const auto& entry) { return entry.second.binding == binding; });
  if (same != last) return &same->second;
  BoundIds* added = try_add(binding, false);
  if (added == nullptr) refuse_as_taken_elsewhere(binding);
  return added;
}

// The search goes on from where the last one stopped, so a port is used again as late as possible.
auto LocalRegistry::add_ephemeral_port(Binding binding) -> BoundIds* {
  constexpr uint32_t kBindsBetweenSearches = 4096;
  const bool starts_in_range = binds_outside_range_ == 0;
  if (!starts_in_range) --binds_outside_range_;
  for (const bool in_range : {starts_in_range, !starts_in_range}) {
    uint16_t& cursor = port_cursors_[in_range ? 1 : 0];
    for (uint32_t step = 0; step <= UINT16_MAX; ++step) {
      const auto port = static_cast<uint16_t>(port_order_.forward(cursor++));
      const bool is_in_range = port >= kFirstEphemeralPort && port <= kLastEphemeralPort;
      if (is_in_range != in_range || port < kFirstUnprivilegedPort) continue;
      if (ports_.contains(key_of(binding.space, port))) continue;
      binding.address.port = port;
      if (BoundIds* added = try_add(binding, true)) return added;
    }
    binds_outside_range_ = in_range ? kBindsBetweenSearches : 0;
  }
  refuse(EADDRNOTAVAIL, "all ports from ", kFirstUnprivilegedPort,
         " up are taken: destroy ids, or bind them to one port with REUSEADDR");
}

void LocalRegistry::listen(IdHandle owner) {
  BoundIds& bound = *bound_ids_.at(owner);
  if (bound.count > 1) refuse_as_taken(bound.binding, bound.binding);
  Binding exclusive = bound.binding;
  exclusive.reuse_address = false;
  check_free(exclusive, &bound);
  if (!claim_listener(bound.binding)) refuse_as_taken_elsewhere(bound.binding);
  bound.binding = exclusive;
  bound.listener = owner;
}

void LocalRegistry::unbind(IdHandle owner) {
  const auto id = bound_ids_.extract(owner);
  if (!id || --id.mapped()->count != 0) return;
  const auto [first, last] = ports_.equal_range(key_of(id.mapped()->binding));
  const auto entry = ports_.extract(
      std::find_if(first, last, [&](const auto& each) { return &each.second == id.mapped(); }));
  release_binding(entry.mapped().binding, entry.mapped().listener.has_value());
}

bool LocalRegistry::has_listener(PortSpace space, uint16_t port) const {
  return std::ranges::any_of(bindings_of(space, port),
                             [](const auto& entry) { return entry.second.listener.has_value(); });
}

std::optional<IdHandle> LocalRegistry::listener(PortSpace space,
                                                const SocketAddress& address) const {
  for (const auto& [key, bound] : bindings_of(space, address.port)) {
    if (bound.listener && covers(bound.binding, address.ip)) return bound.listener;
  }
  return {};
}

CommId LocalRegistry::allocate_id() {
  const uint32_t number = id_pool_.take(
      [this](uint32_t each) { return each != 0 && !ids_in_use_.contains(CommId{each}); });
  try {
    ids_in_use_.insert(CommId{number});
  } catch (const std::bad_alloc&) {
    id_pool_.give_back(number, {});
    throw;
  }
  return CommId{number};
}

void LocalRegistry::release_id(CommId id) noexcept {
  ids_in_use_.erase(id);
  id_pool_.give_back(static_cast<uint32_t>(id), roce::kNumberRest);
}

std::optional<CommId> LocalRegistry::holder(const PeerName& name) const {
  const auto found = peers_.find(name);
  if (found == peers_.end()) return {};
  return found->second;
}

}  // namespace uroce::cm
