// The port of a process that uses a shared device.
#include "pmd/kernel/no_cancel.h"
#include "pmd/shared/client_network.h"
#include "pmd/shared/cm_registry.h"
#include "pmd/shared/open.h"
#include "pmd/shared/shared_ledger.h"
#include "pmd/sharing.h"

namespace uroce::shared {
namespace {

/// About a QP's default window of the largest frames. More would only spread the frames over more
/// of the cache.
constexpr uint32_t kClientRingLines = 16384;

class ClientPort final : public Port,
                         public pmd::Sharing,
                         private wire::Link,
                         private rings::Mesh::Observer {
 public:
  ClientPort(Place place, Log log) : place_(std::move(place)), log_(log) {
    for (size_t i = 0; i < reserved_.size(); ++i) reserved_[i].data = (*drafts_)[i].frame.data();
    member();
  }

  wire::Link& link() override { return *this; }
  wire::Network& network() override { return network_; }
  [[nodiscard]] Time now() const override {
    return Time(std::chrono::steady_clock::now().time_since_epoch());
  }
  pmd::Rest rest(Time now) override;
  void append_counters(std::vector<pmd::NamedCount>& counts) const override {
    counters_.append_to(counts);
  }
  void after_fork() noexcept override;

  void serve(roce::Resources& resources, roce::ManagementPort& management) override;
  std::unique_ptr<cm::Registry> cm_registry(uint64_t secret) override {
    return std::make_unique<CmRegistry>([this]() -> Member& { return member(); }, secret);
  }
  bool claim_xrc_file(const pmd::FileId& file) override {
    return member().registry.claim(name_of_xrc_file(file.device, file.inode));
  }
  void release_xrc_file(const pmd::FileId& file) noexcept override {
    member_->registry.release(name_of_xrc_file(file.device, file.inode));
  }

 private:
  using Drafts = std::array<FrameRing::Cell, wire::kBurstSize>;

  std::span<const wire::RxFrame> receive(Time now) override;
  std::span<wire::TxFrame> reserve() override;
  void transmit(size_t count, Time now) override;
  bool is_full_towards(const IpAddress& address, QpNumber qp) override;

  void heard(Slot slot, const rings::Note& note) override { network_.heard(slot, Note::of(note)); }
  void lost(Slot slot, rings::SharedMemory record) override;
  void closed(Slot slot) override;
  void noticed() override { network_.follow_host(); }
  void report(std::string_view trouble) noexcept override { log_(trouble); }

  /// Attaches if need be. Throws Error.
  Member& member();
  void share_qp_numbers();
  // False if nobody is there.
  bool send(Bytes frame);
  bool send_to_daemon(Bytes frame);
  bool send_to_group(Bytes frame);
  [[nodiscard]] bool is_for_us(const roce::ManagementDatagram& datagram) const;

  /// Null in a forked child that has not needed the device yet.
  std::unique_ptr<Member> member_;
  /// Frames are built here and then copied. Sealing one reads back what was just written, which in
  /// a ring would wait for the other core each time.
  std::unique_ptr<Drafts> drafts_ = std::make_unique_for_overwrite<Drafts>();
  std::array<wire::TxFrame, wire::kBurstSize> reserved_;
  DisconnectSender disconnect_sender_{[this](const auto& datagram) { return is_for_us(datagram); },
                                      1};
  ClientNetwork network_{[this] { member(); }};
  rings::Counters counters_;
  Place place_;
  /// A forked child joins through these, as it may not be able to open the folder.
  std::shared_ptr<const rings::DeviceFiles> files_;
  Log log_;
  roce::Resources* resources_ = nullptr;
  roce::ManagementPort* management_ = nullptr;
};

Member& ClientPort::member() {
  if (member_) return *member_;
  const NoCancel no_cancel;
  rings::Mesh::Observer& observer = *this;
  auto fresh = std::make_unique<Member>(place_, observer, counters_, kClientRingLines, files_);
  files_ = fresh->membership.files;
  try {
    network_.attached(*fresh);
  } catch (...) {
    network_.detached();
    throw;
  }
  return *(member_ = std::move(fresh));
}

void ClientPort::after_fork() noexcept {
  network_.detached();
  disconnect_sender_.clear();
  member_.reset();
  set_crowded(false);
  if (resources_ != nullptr) share_qp_numbers();
}

void ClientPort::serve(roce::Resources& resources, roce::ManagementPort& management) {
  resources_ = &resources;
  management_ = &management;
  share_qp_numbers();
}

void ClientPort::share_qp_numbers() {
  resources_->qps.share(std::make_unique<SharedLedger>(
      [this]() -> Claims& { return member().claims; }, Claims::Numbers::qp));
}

pmd::Rest ClientPort::rest(Time now) {
  if (!member_) return {};
  pmd::Rest rest = member_->mesh.rest(now);
  rest.until =
      std::min({rest.until, disconnect_sender_.deadline(), std::max(network_.deadline(), now)});
  return rest;
}

std::span<const wire::RxFrame> ClientPort::receive(Time now) {
  if (!member_) return {};
  if (now >= network_.deadline()) [[unlikely]] {
    network_.review(now);
  }
  const std::span<const wire::RxFrame> frames = member_->mesh.receive(now);
  if (now >= disconnect_sender_.deadline() && management_ != nullptr)
    disconnect_sender_.run(*management_, now);
  return frames;
}

std::span<wire::TxFrame> ClientPort::reserve() {
  set_crowded(member_ && member_->mesh.has_full_ring());
  return reserved_;
}

void ClientPort::transmit(size_t count, Time now) {
  if (!member_) return;
  member_->steering.expire(now);
  for (const wire::TxFrame& frame : std::span(reserved_).first(count)) {
    if (!send({frame.data, frame.size})) ++counters_.ring_no_receiver;
  }
  member_->end_burst();
}

bool ClientPort::send(Bytes frame) {
  const auto to = load<MacAddress>(frame.data());
  if (to.is_group()) return send_to_group(frame);
  if (to != network_.status().mac) return send_to_daemon(frame);
  const QpNumber qp = wire::peek_destination(frame);
  // Our own connection manager answers for a process that has gone.
  return member_->put(member_->addressee(frame, qp), frame) ||
         (qp == kManagementQp && member_->put(member_->slot(), frame));
}

bool ClientPort::send_to_daemon(Bytes frame) {
  const std::optional<Slot> daemon = network_.daemon();
  return daemon && member_->put(*daemon, frame);
}

bool ClientPort::send_to_group(Bytes frame) {
  bool is_taken = false;
  for (const Slot slot : member_->steering.members(frame)) is_taken |= member_->put(slot, frame);
  return send_to_daemon(frame) || is_taken;
}

bool ClientPort::is_full_towards(const IpAddress& address, QpNumber qp) {
  const auto is_full = [this](Slot slot) { return member_->mesh.is_full(slot); };
  if (network_.is_ours(address)) return is_full(member_->steering.owner(qp));
  const std::optional<Slot> daemon = network_.daemon();
  return (daemon && is_full(*daemon)) ||
         (address.is_multicast() && std::ranges::any_of(member_->steering.last_members(), is_full));
}

void ClientPort::lost(Slot slot, rings::SharedMemory record) {
  network_.lost(slot);
  disconnect_sender_.add(std::move(record));
}

void ClientPort::closed(Slot slot) {
  member_->steering.forget(slot);
  network_.lost(slot);
}

// The other processes, and the daemon for the network, each see to their own.
bool ClientPort::is_for_us(const roce::ManagementDatagram& datagram) const {
  const std::optional<cm::Message> message = cm::decode(datagram.mad);
  return message && network_.is_ours(datagram.remote) &&
         member_->steering.owner(message->receiver()) == member_->slot();
}

}  // namespace

std::unique_ptr<Port> open_port(const Place& place, Log log) {
  return std::make_unique<ClientPort>(place, log);
}

}  // namespace uroce::shared
