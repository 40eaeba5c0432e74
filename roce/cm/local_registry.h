// The registry of a device that one process has to itself.
#pragma once

#include <map>
#include <unordered_map>
#include <unordered_set>
#include <utility>
#include <vector>

#include "roce/base/random.h"
#include "roce/cm/registry.h"

namespace uroce::cm {

class LocalRegistry : public Registry {
 public:
  /// Linux's default range.
  static constexpr uint16_t kFirstEphemeralPort = 32768;
  static constexpr uint16_t kEphemeralPorts = 28232;
  /// A released id rests until this many more have been released.
  static constexpr size_t kRestingIds = 4096;

  explicit LocalRegistry(uint64_t seed) : random_(seed), resting_(kRestingIds) {}

  uint16_t bind(IdHandle owner, const Binding& binding) override;
  void listen(IdHandle owner) override;
  void unbind(IdHandle owner) override;
  [[nodiscard]] bool has_listener(PortSpace space, uint16_t port) const override;
  [[nodiscard]] std::optional<IdHandle> listener(PortSpace space,
                                                 const SocketAddress& address) const override;

  CommId allocate_id() override { return allocate_id_from(0, UINT32_MAX); }
  void release_id(CommId id) noexcept override;

  void claim(const PeerName& name, CommId holder) override { peers_.emplace(name, holder); }
  void release(const PeerName& name) noexcept override { peers_.erase(name); }
  [[nodiscard]] std::optional<CommId> holder(const PeerName& name) const override;

 protected:
  /// One that has only bits of `random_bits` added to `base`. Throws Error if few are left.
  CommId allocate_id_from(uint32_t base, uint32_t random_bits);

 private:
  struct Tenant {
    IdHandle owner{};
    Binding binding;
    bool listening = false;
  };
  using Ports = std::multimap<std::pair<PortSpace, uint16_t>, Tenant>;

  [[nodiscard]] auto tenants(PortSpace space, uint16_t port) const;
  uint16_t free_port(PortSpace space);
  void check_free(IdHandle owner, const Binding& binding) const;

  Random random_;
  Ports ports_;
  std::unordered_map<IdHandle, Ports::iterator> tenancies_;
  /// In use or resting.
  std::unordered_set<CommId> taken_ids_;
  std::vector<CommId> resting_;
  size_t longest_resting_ = 0;
  std::map<PeerName, CommId> peers_;
};

}  // namespace uroce::cm
