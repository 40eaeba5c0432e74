// The registry of one process. A shared device extends it to settle ports with the other processes.
#pragma once

#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "roce/cm/registry.h"
#include "roce/resource/number_pool.h"

namespace uroce::cm {

class LocalRegistry : public Registry {
 public:
  /// Linux's default range of ephemeral ports.
  static constexpr uint16_t kFirstEphemeralPort = 32768;
  static constexpr uint16_t kLastEphemeralPort = 60999;
  /// When that range is full, any other port from here up is used.
  static constexpr uint16_t kFirstUnprivilegedPort = 1024;

  /// Communication ids come from `comm_ids`. `secret` sets the order of the ephemeral ports.
  LocalRegistry(std::unique_ptr<roce::BlockLedger> comm_ids, uint64_t secret)
      : port_order_(16, secret),
        id_pool_(std::move(comm_ids), kCommIdBits, "CM ids"),
        peers_(0, PeerNameHash(secret)) {}

  uint16_t bind(IdHandle owner, const Binding& binding) final;
  void listen(IdHandle owner) final;
  void unbind(IdHandle owner) final;
  [[nodiscard]] bool has_listener(PortSpace space, uint16_t port) const override;
  [[nodiscard]] std::optional<IdHandle> listener(PortSpace space,
                                                 const SocketAddress& address) const final;

  CommId allocate_id() final;
  void release_id(CommId id) noexcept override;

  void claim(const PeerName& name, CommId holder) final { peers_.emplace(name, holder); }
  void release(const PeerName& name) noexcept final { peers_.erase(name); }
  [[nodiscard]] std::optional<CommId> holder(const PeerName& name) const final;

 private:
  /// The ids that have one and the same binding. There is more than one only with REUSEADDR.
  struct BoundIds {
    Binding binding;
    uint32_t count = 0;
    std::optional<IdHandle> listener;
  };
  /// By key_of() the space and port.
  using Ports = std::unordered_multimap<uint32_t, BoundIds>;

  // A shared device overrides these. They are called once for each distinct binding, after it has
  // been checked against this process's others.

  /// False if another process has a binding that clashes or, with `needs_whole_port`, any binding.
  virtual bool claim_binding(const Binding& /*binding*/, bool /*needs_whole_port*/) { return true; }
  /// False if another process shares the binding.
  virtual bool claim_listener(const Binding& /*binding*/) { return true; }
  virtual void release_binding(const Binding& /*binding*/, bool /*was_listening*/) noexcept {}

  [[nodiscard]] auto bindings_of(PortSpace space, uint16_t port) const;
  /// Throws Error if `binding` clashes with any of this process's, other than `ignored`.
  void check_free(const Binding& binding, const BoundIds* ignored = nullptr) const;
  /// These give an entry whose count may be 0. The first gives null if claim_binding() fails.
  BoundIds* try_add(const Binding& binding, bool needs_whole_port);
  BoundIds* add_chosen_port(const Binding& binding);
  BoundIds* add_ephemeral_port(Binding binding);

  Ports ports_;
  std::unordered_map<IdHandle, BoundIds*> bound_ids_;
  Permutation port_order_;
  /// Where the search for a free port goes on, outside the usual range and inside it.
  std::array<uint16_t, 2> port_cursors_{};
  /// After the usual range was found full: how many binds go by before it is searched again.
  uint32_t binds_outside_range_ = 0;

  roce::NumberPool id_pool_;
  std::unordered_set<CommId> ids_in_use_;
  PeerNameMap<CommId> peers_;
};

}  // namespace uroce::cm
