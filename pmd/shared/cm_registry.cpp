#include "pmd/shared/cm_registry.h"

#include "pmd/shared/steering.h"

namespace uroce::shared {
namespace {

using Mode = rings::LockFile::Mode;

Mode mode_of(const cm::Binding& binding) {
  return binding.reuse_address ? Mode::shared : Mode::exclusive;
}

rings::Range whole_port(const cm::Binding& binding) {
  return range_of_port(binding.space, binding.address.port, range_of_address({}, false));
}

[[noreturn]] void refuse_as_taken(const cm::Binding& binding) {
  refuse(EADDRINUSE, binding.address, " is taken by another process of the device");
}

}  // namespace

uint16_t CmRegistry::bind(cm::IdHandle owner, const cm::Binding& binding) {
  constexpr uint32_t kDraws = 1024;
  for (uint32_t draw = 0; draw < kDraws; ++draw) {
    if (const std::optional<uint16_t> port = try_bind(owner, binding)) return *port;
    if (binding.address.port != 0) refuse_as_taken(binding);
  }
  refuse(EADDRNOTAVAIL, "the device's processes have taken the ephemeral ports: destroy some ids");
}

std::optional<uint16_t> CmRegistry::try_bind(cm::IdHandle owner, cm::Binding binding) {
  rings::LockFile& ports = member_().ports;
  const bool is_ephemeral = binding.address.port == 0;
  const uint16_t port = binding.address.port = LocalRegistry::bind(owner, binding);
  const rings::Range range =
      range_of_port(binding.space, port, range_of_address(binding.address.ip, binding.family_only));
  try {
    tenancies_[owner] = {binding, range};
    ranges_.insert(range);
    const bool is_used = is_ephemeral && ports.find(whole_port(binding));
    if (!is_used && ports.lock(range, mode_of(binding))) return port;
  } catch (...) {
    unbind(owner);
    throw;
  }
  unbind(owner);
  return {};
}

void CmRegistry::listen(cm::IdHandle owner) {
  Member& member = member_();
  Tenancy& tenancy = tenancies_.at(owner);
  const cm::Binding& binding = tenancy.binding;
  if (!member.ports.lock(tenancy.range, Mode::exclusive)) refuse_as_taken(binding);
  try {
    LocalRegistry::listen(owner);
  } catch (const Error&) {
    member.ports.lock(tenancy.range, mode_of(binding));
    throw;
  }
  tenancy.listening = true;
  // In this order, and the reverse in unbind(): whoever sees that the port has a listener can find
  // it.
  if (!member.registry.claim(name_of_listener(tenancy.range))) refuse_as_taken(binding);
  member.registry.enlist(name_of_listeners(binding.space, binding.address.port));
}

void CmRegistry::unbind(cm::IdHandle owner) {
  LocalRegistry::unbind(owner);
  const auto entry = tenancies_.extract(owner);
  if (!entry) return;
  const auto& [binding, range, listening] = entry.mapped();
  if (listening) {
    rings::Registry& registry = member_().registry;
    if (!LocalRegistry::has_listener(binding.space, binding.address.port)) {
      registry.release(name_of_listeners(binding.space, binding.address.port));
    }
    registry.release(name_of_listener(range));
  }
  unlock(entry.mapped());
}

// The kernel knows only the process, so what our other ids cover of the range stays locked.
void CmRegistry::unlock(const Tenancy& tenancy) {
  rings::LockFile& ports = member_().ports;
  const rings::Range range = tenancy.range;
  ranges_.extract(range);
  uint64_t from = range.start;
  for (auto other = ranges_.lower_bound({whole_port(tenancy.binding).start, 0});
       other != ranges_.end() && other->start < range.end() && from < range.end(); ++other) {
    if (other->start > from) ports.unlock({from, other->start - from});
    from = std::max(from, other->end());
  }
  if (from < range.end()) ports.unlock({from, range.end() - from});
}

bool CmRegistry::has_listener(cm::PortSpace space, uint16_t port) const {
  return LocalRegistry::has_listener(space, port) ||
         member_().registry.has_members(name_of_listeners(space, port));
}

bool CmRegistry::has_missed_listener(const cm::Service& service) const {
  return listening_process(member_().registry, service) ||
         !has_listener(static_cast<cm::PortSpace>(service.space), service.port);
}

cm::CommId CmRegistry::allocate_id() {
  return allocate_id_from(value_of(member_().slot()) << kCommIdBits, (1U << kCommIdBits) - 1);
}

void CmRegistry::release_id(cm::CommId id) noexcept {
  member_().record.release(id);
  LocalRegistry::release_id(id);
}

void CmRegistry::set_last_words(cm::CommId id, const cm::Path& path,
                                const std::optional<cm::Message>& message) noexcept {
  DisconnectRecord& record = member_().record;
  if (!message) return record.revoke(id);
  record.set(id, {path.local, path.remote, path.traffic_class, cm::encode(*message)});
}

}  // namespace uroce::shared
