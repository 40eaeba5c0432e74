// The port of the process that joins a shared device to a network. It forwards its clients' frames
// and answers their questions; its own engine gets what nobody owns.
#pragma once

#include <set>

#include "pmd/shared/member.h"
#include "pmd/shared/open.h"
#include "pmd/sharing.h"

namespace uroce::shared {

class DaemonPort final : public pmd::Port,
                         public pmd::Sharing,
                         private wire::Link,
                         private rings::Mesh::Observer {
 public:
  /// Throws Error, also if the device has a daemon already.
  DaemonPort(std::unique_ptr<pmd::Port> uplink, const Place& place, uint16_t vlan_id, Log log);

  /// How many frames it has forwarded either way. The engine never sees them.
  [[nodiscard]] uint64_t forwarded() const { return from_clients_ + to_clients_; }

  wire::Link& link() override { return *this; }
  wire::Network& network() override { return network_; }
  [[nodiscard]] Time now() const override { return uplink_->now(); }
  /// For the clients' frames only: ask uplink() too.
  pmd::Rest rest(Time now) override;
  pmd::Port& uplink() { return *uplink_; }
  void append_counters(std::vector<pmd::NamedCount>& counts) const override;

  void serve(roce::Resources& resources, roce::ManagementPort& management) override;
  std::unique_ptr<cm::Registry> cm_registry(uint64_t secret) override;
  bool claim_xrc_file(const pmd::FileId& file) override {
    return member_.registry.claim(name_of_xrc_file(file.device, file.inode));
  }
  void release_xrc_file(const pmd::FileId& file) noexcept override {
    member_.registry.release(name_of_xrc_file(file.device, file.inode));
  }

 private:
  std::span<const wire::RxFrame> receive(Time now) override;
  std::span<wire::TxFrame> reserve() override { return wire_.reserve(); }
  void transmit(size_t count, Time now) override { wire_.transmit(count, now); }

  void met(Slot slot) override;
  void heard(Slot slot, const rings::Note& bytes) override;
  rings::Note answer(const rings::Note& question) override;
  void lost(Slot slot, rings::SharedMemory record) override;
  void closed(Slot slot) override { member_.steering.forget(slot); }
  void report(std::string_view problem) noexcept override;

  void forward_to_network(Time now);
  /// Returns the frame's size on the wire, or 0 if it may not go.
  uint32_t copy_out(Bytes frame, uint8_t* to) const;
  /// False if the frame is for our own engine.
  bool forward_to_clients(const wire::RxFrame& frame);
  void announce();
  [[nodiscard]] bool is_ours(const IpAddress& address) const;

  std::unique_ptr<pmd::Port> uplink_;
  wire::Link& wire_;
  wire::Network& network_;
  uint16_t vlan_id_;
  Log log_;
  rings::Counters counters_;
  uint64_t from_clients_ = 0;
  uint64_t to_clients_ = 0;
  uint64_t refused_ = 0;
  /// kNever after a rest, which a frame may have ended at once.
  Time polled_at_ = kNever;
  /// How long the last burst from the clients waited for the wire.
  Duration outbound_wait_{};
  Member member_;
  DisconnectSender disconnect_sender_;
  roce::ManagementPort* management_ = nullptr;
  uint32_t announced_epoch_ = 0;
  /// Each client's groups.
  std::map<Slot, std::set<IpAddress>> clients_;
  std::array<wire::RxFrame, wire::kBurstSize> unowned_;
};

}  // namespace uroce::shared
