#include "pmd/udp/shared_port.h"

#include "pmd/shared/member_port.h"
#include "pmd/udp/socket_group.h"

namespace uroce::udp {
namespace {

using namespace std::chrono_literals;
using rings::Slot;

/// The network may lose a dead process's disconnects.
constexpr uint32_t kDisconnectRounds = 3;
/// An update costs system calls for each process, so packets may prompt one only this often.
constexpr Duration kRepairInterval = 20ms;
constexpr Duration kManagementInterval = 1s;

/// The network of the process's sockets. Without them, it keeps the last status and has no routes.
class MemberNetwork final : public wire::Network {
 public:
  /// `open` opens the sockets if need be, and throws Error if it cannot.
  explicit MemberNetwork(std::function<void()> open) : open_(std::move(open)) {}

  void keep(wire::NetworkStatus status) noexcept { kept_ = std::move(status); }
  void use(UdpNetwork* live) noexcept {
    if (live_ != nullptr) keep(live_->take_status());
    live_ = live;
    advance_epoch();
  }
  /// Call it after each poll of the sockets.
  void follow() {
    if (live_->epoch() != live_epoch_) advance_epoch();
    live_epoch_ = live_->epoch();
  }

  [[nodiscard]] bool is_ours(const IpAddress& address) const {
    return live_ != nullptr && live_->is_ours(address);
  }

  [[nodiscard]] const wire::NetworkStatus& status() const override {
    return live_ != nullptr ? live_->status() : kept_;
  }
  wire::NextHop next_hop(const IpAddress& source, const IpAddress& destination, Time now) override {
    return live_ != nullptr ? live_->next_hop(source, destination, now) : wire::NextHop{};
  }
  [[nodiscard]] uint32_t route_mtu(const IpAddress& source,
                                   const IpAddress& destination) const override {
    return live_ != nullptr ? live_->route_mtu(source, destination) : kept_.mtu;
  }
  [[nodiscard]] std::optional<IpAddress> source_for(const IpAddress& destination) override {
    open_();
    return live_ != nullptr ? live_->source_for(destination) : std::nullopt;
  }
  void join(const IpAddress& group, Time now) override {
    open_();
    if (live_ != nullptr) live_->join(group, now);
  }
  void leave(const IpAddress& group, Time now) override {
    if (live_ != nullptr) live_->leave(group, now);
  }

 private:
  std::function<void()> open_;
  UdpNetwork* live_ = nullptr;
  uint32_t live_epoch_ = 0;
  wire::NetworkStatus kept_;
};

class SharedPort final : public shared::MemberPort, private wire::Link {
 public:
  SharedPort(shared::Place place, Options options, shared::Log log, Use use);

  wire::Link& link() override { return *this; }
  wire::Network& network() override { return network_; }
  pmd::Rest rest(Time now) override;
  void append_counters(std::vector<pmd::NamedCount>& counts) const override;

 private:
  std::span<const wire::RxFrame> receive(Time now) override;
  [[nodiscard]] bool has_more() const override {
    return group_ && group_->port().link().has_more();
  }
  std::span<wire::TxFrame> reserve() override;
  void transmit(size_t count, Time now) override;
  void allow_holding() override;
  void flush(Time now) override {
    if (group_) group_->port().link().flush(now);
    note_backlog();
  }
  void note_backlog() {
    has_waiting_acks_ =
        group_ && (group_->port().link().holds_acks() || member_->mesh.holds_acks());
  }
  bool is_queue_full(wire::Route route) override {
    const auto& [address, qp] = route;
    return network_.is_ours(address) && member_->mesh.is_full(member_->steering.owner(qp));
  }

  void met(Slot /*slot*/) override { must_find_watcher_ = true; }
  void heard(Slot /*slot*/, const rings::Note& /*note*/) override {}
  void lost(Slot slot, rings::SharedMemory record) override;
  void closed(Slot slot) override;

  void attach(shared::Member& member) override;
  void detach() noexcept override;
  void claimed_qp_block() noexcept override {
    if (group_) group_->update(now());
  }

  void run_timers(Time now);
  void find_watcher() noexcept;
  std::span<const wire::RxFrame> receive_from_network(Time now);
  /// False if the frame is for this process.
  bool pass_on(const wire::RxFrame& frame);
  [[nodiscard]] bool must_send(const roce::ManagementDatagram& disconnect) const;

  Options options_;
  Use use_;
  /// Null unless the process is a member, and is there for traffic.
  std::unique_ptr<SocketGroup> group_;
  MemberNetwork network_{[this] { member(); }};
  shared::DisconnectSender disconnects_{[this](const auto& one) { return must_send(one); },
                                        kDisconnectRounds};
  bool may_hold_ = false;
  bool has_waiting_acks_ = false;

  /// A process that we have a ring to, and that therefore sends our disconnects if we are killed.
  std::optional<Slot> watcher_;
  bool must_find_watcher_ = false;
  /// The rings and the sockets take turns to go first, so that neither can starve the other.
  bool rings_go_first_ = false;
  std::span<wire::TxFrame> reserved_;
  std::array<wire::RxFrame, wire::kBurstSize> burst_;
};

SharedPort::SharedPort(shared::Place place, Options options, shared::Log log, Use use)
    : MemberPort(std::move(place), log), options_(std::move(options)), use_(use) {
  report_backlog_by(has_waiting_acks_);
  if (use_ == Use::queries) network_.keep(UdpNetwork::first_status(Endpoint(options_.name)));
  member();
}

void SharedPort::attach(shared::Member& member) {
  if (use_ != Use::traffic) return;
  group_ = std::make_unique<SocketGroup>(member, options_);
  SocketLink& sockets = group_->port().sockets();
  sockets.watch(member.mesh.events());
  if (may_hold_) sockets.allow_holding();
  network_.use(&sockets.network());
  must_find_watcher_ = true;
}

void SharedPort::detach() noexcept {
  network_.use(nullptr);
  disconnects_.clear();
  watcher_.reset();
  group_.reset();
  has_full_queue_ = has_waiting_acks_ = false;
}

void SharedPort::allow_holding() {
  may_hold_ = true;
  if (group_) group_->port().link().allow_holding();
}

void SharedPort::append_counters(std::vector<pmd::NamedCount>& counts) const {
  counters_.append_to(counts);
  group_ ? group_->port().append_counters(counts) : Counters(nullptr).append_to(counts, 0);
}

pmd::Rest SharedPort::rest(Time now) {
  if (!group_) return {};
  const Time rings = member_->mesh.rest(now).until;
  pmd::Rest rest = group_->port().rest(now);
  rest.until = std::min({rest.until, rings, group_->deadline(), disconnects_.deadline()});
  if (must_find_watcher_) rest.until = now;
  rest.until = std::max(rest.until, now);
  return rest;
}

std::span<const wire::RxFrame> SharedPort::receive(Time now) {
  if (!group_) return {};
  run_timers(now);
  rings_go_first_ = !rings_go_first_;
  std::span<const wire::RxFrame> frames;
  if (rings_go_first_) frames = member_->mesh.receive(now);
  if (frames.empty()) frames = receive_from_network(now);
  if (frames.empty() && !rings_go_first_) frames = member_->mesh.receive(now);
  note_backlog();
  return frames;
}

void SharedPort::run_timers(Time now) {
  member_->steering.expire(now);
  if (must_find_watcher_) find_watcher();
  if (now >= group_->deadline()) group_->update(now);
  if (now >= disconnects_.deadline() && management_ != nullptr) disconnects_.run(*management_, now);
}

std::span<const wire::RxFrame> SharedPort::receive_from_network(Time now) {
  const std::span<const wire::RxFrame> frames = group_->port().link().receive(now);
  network_.follow();
  if (frames.empty()) return frames;
  size_t count = 0;
  for (const wire::RxFrame& frame : frames) {
    if (!pass_on(frame)) burst_[count++] = frame;
  }
  member_->end_burst();
  return {burst_.data(), count};
}

bool SharedPort::pass_on(const wire::RxFrame& frame) {
  const QpNumber qp = wire::peek_destination(frame.bytes());
  if (qp == kMulticastQp || !frame.icrc_checked) return false;
  const Slot owner = member_->addressee(frame.bytes(), qp);
  if (owner == member_->slot() || !member_->put(owner, frame.bytes())) return false;
  ++group_->port().counters().udp_passed_on;
  if (qp != kManagementQp) group_->request_update(kRepairInterval);
  return true;
}

std::span<wire::TxFrame> SharedPort::reserve() {
  if (!group_) return {};
  has_full_queue_ = member_->mesh.has_full_ring();
  return reserved_ = group_->port().link().reserve();
}

void SharedPort::transmit(size_t count, Time now) {
  if (!group_) return;
  const MacAddress& own = network_.status().mac;
  for (wire::TxFrame& frame : reserved_.first(count)) {
    const Bytes bytes(frame.data, frame.size);
    const QpNumber qp = wire::peek_destination(bytes);
    if (load<MacAddress>(frame.data) != own) {
      // Steer the answer to this process: the one that now gets QP1's packets may be stopped.
      if (qp == kManagementQp) group_->request_update(kManagementInterval);
      continue;
    }
    // Our own connection manager answers for a process that has gone.
    if (!member_->put(member_->addressee(bytes, qp), bytes) &&
        !(qp == kManagementQp && member_->put(member_->slot(), bytes))) {
      ++counters_.ring_no_receiver;
    }
    frame.size = 0;
  }
  member_->end_burst();
  group_->port().link().transmit(count, now);
  note_backlog();
}

void SharedPort::find_watcher() noexcept {
  must_find_watcher_ = false;
  if (watcher_) return;
  try {
    // Each process chooses the one in the next slot, so that no process watches all the others.
    std::vector<Slot> slots = group_->members();
    std::ranges::rotate(slots, std::ranges::upper_bound(slots, member_->slot()));
    const auto watcher = std::ranges::find_if(slots, [this](Slot slot) {
      return slot != member_->slot() && member_->mesh.tx_ring(slot) != nullptr;
    });
    if (watcher != slots.end()) watcher_ = *watcher;
  } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): peers have their timeouts
  }
}

void SharedPort::lost(Slot /*slot*/, rings::SharedMemory record) {
  if (group_) group_->request_update({});
  disconnects_.add(std::move(record));
}

void SharedPort::closed(Slot slot) {
  member_->steering.forget(slot);
  if (slot != watcher_) return;
  watcher_.reset();
  must_find_watcher_ = true;
}

// A peer on this device has had a ring from the dead process, and so sends its own.
bool SharedPort::must_send(const roce::ManagementDatagram& disconnect) const {
  if (!network_.is_ours(disconnect.local)) return false;
  return !network_.is_ours(disconnect.remote) || is_receiver_of(disconnect);
}

}  // namespace

std::unique_ptr<shared::Port> open_shared_port(const shared::Place& place, const Options& options,
                                               shared::Log log, Use use) {
  return std::make_unique<SharedPort>(place, options, log, use);
}

}  // namespace uroce::udp
