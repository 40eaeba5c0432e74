// The connection manager's registry on a shared device. LocalRegistry checks a binding against this
// process's others, and this class then checks it against the other processes'.
//
// A binding is held by a lock on its range of addresses. Once a process has a few locks, it uses
// the port's record in Claims instead, if that is free. Every bind holds the lock while it reads
// and writes the record, so two bindings that clash always meet, in the lock or in the record.
#pragma once

#include <set>

#include "pmd/shared/member.h"
#include "roce/cm/local_registry.h"

namespace uroce::shared {

class CmRegistry final : public cm::LocalRegistry {
 public:
  /// `member` attaches to the device if need be, and throws Error if it cannot.
  CmRegistry(const std::function<Member&()>& member, uint64_t secret);

  [[nodiscard]] bool has_listener(cm::PortSpace space, uint16_t port) const override;
  [[nodiscard]] bool has_missed_listener(const cm::Service& service) const override;

  void release_id(cm::CommId id) noexcept override;
  void set_crash_message(cm::CommId id, const cm::Path& path,
                         const std::optional<cm::Message>& message) noexcept override;

 private:
  bool claim_binding(const cm::Binding& binding, bool needs_whole_port) override;
  bool claim_listener(const cm::Binding& binding) override;
  void release_binding(const cm::Binding& binding, bool was_listening) noexcept override;

  /// For a listener, which needs the binding alone. False if another process shares it.
  bool lock_exclusively(const cm::Binding& binding);
  /// Whether the port's record is another live process's, and clashes with `binding`.
  [[nodiscard]] bool clashes_with_record(const cm::Binding& binding) const;
  /// Unlocks the parts of the binding's range that are in none of `locked_`.
  void unlock(const cm::Binding& binding) noexcept;

  std::function<Member&()> member_;
  /// The ranges of the bindings that are held by a lock.
  std::multiset<rings::Range> locked_;
};

}  // namespace uroce::shared
