#include "pmd/shared/cm_registry.h"

#include "pmd/shared/shared_ledger.h"
#include "pmd/shared/steering.h"

namespace uroce::shared {
namespace {

using Mode = rings::LockFile::Mode;

Mode mode_of(const cm::Binding& binding) {
  return binding.reuse_address ? Mode::shared : Mode::exclusive;
}

rings::Range range_of(const cm::Binding& binding) {
  return range_of_port(binding.space, binding.address.port,
                       range_of_address(binding.address.ip, binding.family_only));
}

rings::Range whole_port(const cm::Binding& binding) {
  return range_of_port(binding.space, binding.address.port, range_of_address({}, false));
}

Claims::Place<Claims::PortRecord> place_of(const cm::Binding& binding) {
  return Claims::record_of(binding.space, binding.address.port);
}

Claims::PortRecord record_of(const cm::Binding& binding, const Claims& claims) {
  return {range_of(binding), claims.registry().self(), binding.reuse_address ? 1U : 0U};
}

bool is_owned(const Claims::PortRecord& record, const Claims& claims) {
  return record.owner != rings::Identity{} && claims.registry().is_alive(record.owner);
}

}  // namespace

CmRegistry::CmRegistry(const std::function<Member&()>& member, uint64_t secret)
    : LocalRegistry(
          std::make_unique<SharedLedger>([member]() -> Claims& { return member().claims; },
                                         Claims::Numbers::comm_id),
          secret),
      member_(member) {}

bool CmRegistry::claim_binding(const cm::Binding& binding, bool needs_whole_port) {
  constexpr size_t kFewLocks = 4;
  Member& member = member_();
  Claims& claims = member.claims;
  // Looking first keeps a bind that must fail from taking the lock, and disturbing the port's
  // owner.
  const bool is_taken = needs_whole_port ? is_owned(claims.read(place_of(binding)), claims) ||
                                               member.ports.find(whole_port(binding))
                                         : clashes_with_record(binding);
  if (is_taken || !member.ports.lock(range_of(binding), mode_of(binding))) return false;

  const auto take_if_free = [&](Claims::PortRecord& record) {
    if (is_owned(record, claims)) return false;
    record = record_of(binding, claims);
    return true;
  };
  try {
    const bool is_free = !clashes_with_record(binding);
    const bool is_recorded =
        is_free && locked_.size() >= kFewLocks && claims.update(place_of(binding), take_if_free);
    if (is_free && !is_recorded) locked_.insert(range_of(binding));
    unlock(binding);
    return is_free;
  } catch (...) {
    unlock(binding);
    throw;
  }
}

bool CmRegistry::claim_listener(const cm::Binding& binding) {
  if (!lock_exclusively(binding)) return false;
  // In this order, and the reverse in release_binding(): whoever sees that the port has a listener
  // can find it.
  rings::Registry& registry = member_().registry;
  if (!registry.claim(name_of_listener(range_of(binding)))) return false;
  registry.enlist(name_of_listeners(binding.space, binding.address.port));
  return true;
}

bool CmRegistry::lock_exclusively(const cm::Binding& binding) {
  Member& member = member_();
  const rings::Range range = range_of(binding);
  std::multiset<rings::Range> fresh{range};
  if (!member.ports.lock(range, Mode::exclusive)) return false;
  if (!locked_.contains(range)) {
    locked_.merge(fresh);
    member.claims.write(place_of(binding), {});
  }
  cm::Binding exclusive = binding;
  exclusive.reuse_address = false;
  if (!clashes_with_record(exclusive)) return true;
  member.ports.lock(range, mode_of(binding));
  return false;
}

void CmRegistry::release_binding(const cm::Binding& binding, bool was_listening) noexcept {
  Member& member = member_();
  if (was_listening) {
    if (!LocalRegistry::has_listener(binding.space, binding.address.port)) {
      member.registry.release(name_of_listeners(binding.space, binding.address.port));
    }
    member.registry.release(name_of_listener(range_of(binding)));
  }
  if (locked_.extract(range_of(binding))) {
    unlock(binding);
  } else {
    member.claims.write(place_of(binding), {});
  }
}

bool CmRegistry::clashes_with_record(const cm::Binding& binding) const {
  const Claims& claims = member_().claims;
  const Claims::PortRecord record = claims.read(place_of(binding));
  const rings::Range range = range_of(binding);
  const bool overlaps = record.range.start < range.end() && range.start < record.range.end();
  const bool both_share = record.is_shared != 0 && binding.reuse_address;
  return overlaps && !both_share && record.owner != claims.registry().self() &&
         is_owned(record, claims);
}

// The kernel merges all of a process's locks, so it cannot tell which binding a part belongs to.
void CmRegistry::unlock(const cm::Binding& binding) noexcept {
  rings::LockFile& ports = member_().ports;
  const rings::Range range = range_of(binding);
  uint64_t from = range.start;
  for (auto other = locked_.lower_bound({whole_port(binding).start, 0});
       other != locked_.end() && other->start < range.end() && from < range.end(); ++other) {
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

void CmRegistry::release_id(cm::CommId id) noexcept {
  member_().record.release(id);
  LocalRegistry::release_id(id);
}

void CmRegistry::set_crash_message(cm::CommId id, const cm::Path& path,
                                   const std::optional<cm::Message>& message) noexcept {
  DisconnectRecord& record = member_().record;
  if (!message) return record.revoke(id);
  record.set(id, {path.local, path.remote, path.traffic_class, cm::encode(*message)});
}

}  // namespace uroce::shared
