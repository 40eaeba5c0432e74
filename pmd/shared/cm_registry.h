// The connection manager's names on a shared device. This process's ids settle a port among
// themselves first, and a lock then settles it with the other processes.
#pragma once

#include <set>

#include "pmd/shared/member.h"
#include "roce/cm/local_registry.h"

namespace uroce::shared {

class CmRegistry final : public cm::LocalRegistry {
 public:
  /// `member` attaches to the device if need be, and throws Error if it cannot.
  CmRegistry(std::function<Member&()> member, uint64_t seed)
      : LocalRegistry(seed), member_(std::move(member)) {}

  uint16_t bind(cm::IdHandle owner, const cm::Binding& binding) override;
  void listen(cm::IdHandle owner) override;
  void unbind(cm::IdHandle owner) override;
  [[nodiscard]] bool has_listener(cm::PortSpace space, uint16_t port) const override;
  [[nodiscard]] bool has_missed_listener(const cm::Service& service) const override;

  cm::CommId allocate_id() override;
  void release_id(cm::CommId id) noexcept override;
  void set_last_words(cm::CommId id, const cm::Path& path,
                      const std::optional<cm::Message>& message) noexcept override;

 private:
  struct Tenancy {
    cm::Binding binding;
    rings::Range range;
    bool listening = false;
  };

  /// Binds here and then locks. None, and nothing bound, if another process is in the way.
  std::optional<uint16_t> try_bind(cm::IdHandle owner, cm::Binding binding);
  void unlock(const Tenancy& tenancy);

  std::function<Member&()> member_;
  std::unordered_map<cm::IdHandle, Tenancy> tenancies_;
  std::multiset<rings::Range> ranges_;
};

}  // namespace uroce::shared
