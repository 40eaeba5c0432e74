// The port of a process that uses a shared device.
#include <sched.h>

#include "pmd/shared/client_network.h"
#include "pmd/shared/member_port.h"
#include "pmd/shared/tx_buffers.h"

namespace uroce::shared {
namespace {

/// The daemon forwards whole bursts each way, and may share a core with us. A longer wait than that
/// explains is a queue, and the controller must see it.
constexpr Duration kLongestForwarding = std::chrono::microseconds(250);

class ClientPort final : public MemberPort, private wire::Link {
 public:
  ClientPort(Place place, Log log) : MemberPort(std::move(place), log) {
    has_queue_per_route_ = true;
    report_backlog_by(has_waiting_acks_);
    report_forwarding_delay_by(forwarding_delay_);
    member();
  }

  wire::Link& link() override { return *this; }
  wire::Network& network() override { return network_; }
  pmd::Rest rest(Time now) override;
  void append_counters(std::vector<pmd::NamedCount>& counts) const override {
    counters_.append_to(counts);
  }
  [[nodiscard]] bool has_backlog() const override { return member_ && member_->mesh.has_backlog(); }
  [[nodiscard]] bool shares_cpu_with_peer() const override {
    const int cpu = peer_cpu_.load(std::memory_order_relaxed);
    return cpu >= 0 && cpu == sched_getcpu();
  }

 private:
  std::span<const wire::RxFrame> receive(Time now) override;
  std::span<wire::TxFrame> reserve() override;
  void transmit(size_t count, Time now) override;
  bool is_queue_full(wire::Route route) override;
  void place_frame(size_t index, wire::Route route, size_t frame_size) override;

  void heard(Slot slot, const rings::Note& note) override { network_.heard(slot, Note::of(note)); }
  void lost(Slot slot, rings::SharedMemory record) override;
  void closed(Slot slot) override;
  void noticed() override { network_.follow_host(); }

  void attach(Member& member) override { network_.attached(member); }
  void detach() noexcept override;

  /// Null if only the whole frame can say who gets it, or if nobody is there.
  rings::TxRing* ring_for(wire::Route route);
  // False if nobody is there.
  bool send(Bytes frame);
  bool send_to_daemon(Bytes frame);
  bool send_to_group(Bytes frame);
  [[nodiscard]] bool is_for_us(const roce::ManagementDatagram& datagram) const;

  bool has_waiting_acks_ = false;
  Duration forwarding_delay_{};
  std::atomic<int> peer_cpu_ = -1;
  TxBuffers buffers_;
  DisconnectSender disconnect_sender_{[this](const auto& datagram) { return is_for_us(datagram); },
                                      1};
  ClientNetwork network_{[this] { member(); }};
};

void ClientPort::detach() noexcept {
  network_.detached();
  disconnect_sender_.clear();
  buffers_.cancel_from(0);
  has_full_queue_ = has_waiting_acks_ = false;
  peer_cpu_ = -1;
}

pmd::Rest ClientPort::rest(Time now) {
  if (!member_) return {};
  buffers_.cancel_from(0);
  pmd::Rest rest = member_->mesh.rest(now);
  rest.until =
      std::min({rest.until, disconnect_sender_.deadline(), std::max(network_.deadline(), now)});
  return rest;
}

std::span<const wire::RxFrame> ClientPort::receive(Time now) {
  if (!member_) return {};
  buffers_.cancel_from(0);
  member_->steering.expire(now);
  if (now >= network_.deadline()) [[unlikely]] {
    network_.review(now);
  }
  const std::span<const wire::RxFrame> frames = member_->mesh.receive(now);
  if (!frames.empty()) {
    peer_cpu_.store(member_->mesh.writer_cpu(), std::memory_order_relaxed);
    forwarding_delay_ = network_.daemon()
                            ? std::min(member_->mesh.wait_until(now), kLongestForwarding)
                            : Duration{};
  }
  if (has_waiting_acks_) has_waiting_acks_ = member_->mesh.holds_acks();
  if (now >= disconnect_sender_.deadline() && management_ != nullptr)
    disconnect_sender_.run(*management_, now);
  return frames;
}

std::span<wire::TxFrame> ClientPort::reserve() {
  buffers_.cancel_from(0);
  has_full_queue_ = member_ && member_->mesh.has_full_ring();
  return buffers_.frames();
}

void ClientPort::place_frame(size_t index, wire::Route route, size_t frame_size) {
  buffers_.place(index, ring_for(route), frame_size);
}

rings::TxRing* ClientPort::ring_for(wire::Route route) {
  const auto& [address, qp] = route;
  if (!member_ || qp == kManagementQp) return nullptr;
  if (network_.is_ours(address)) return member_->mesh.tx_ring(member_->steering.owner(qp));
  const std::optional<Slot> daemon = network_.daemon();
  return daemon && !address.is_multicast() ? member_->mesh.tx_ring(*daemon) : nullptr;
}

void ClientPort::transmit(size_t count, Time now) {
  if (!member_) return;
  member_->steering.expire(now);
  member_->begin_burst(now);
  const std::span<const wire::TxFrame> unplaced = buffers_.publish(count, *member_);
  for (const wire::TxFrame& frame : unplaced) {
    if (!send({frame.data, frame.size})) ++counters_.ring_no_receiver;
  }
  member_->end_burst();
  if (!unplaced.empty()) has_waiting_acks_ = member_->mesh.holds_acks();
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

bool ClientPort::is_queue_full(wire::Route route) {
  const auto& [address, qp] = route;
  // The route does not tell which process a management datagram is for.
  if (qp == kManagementQp) return member_->mesh.has_long_backlog();
  const auto is_full = [this](Slot slot) { return member_->mesh.is_full(slot); };
  if (network_.is_ours(address)) return is_full(member_->steering.owner(qp));
  const std::optional<Slot> daemon = network_.daemon();
  return (daemon && is_full(*daemon)) ||
         (address.is_multicast() && std::ranges::any_of(member_->steering.last_members(), is_full));
}

void ClientPort::lost(Slot slot, rings::SharedMemory record) {
  network_.lost(slot);
  disconnect_sender_.add(std::move(record));
  peer_cpu_ = -1;
}

void ClientPort::closed(Slot slot) {
  member_->steering.forget(slot);
  network_.lost(slot);
}

// Every peer of a dead process reads its record, and delivers the disconnects that are for itself.
// The daemon sends those for other hosts.
bool ClientPort::is_for_us(const roce::ManagementDatagram& datagram) const {
  return network_.is_ours(datagram.remote) && is_receiver_of(datagram);
}

}  // namespace

std::unique_ptr<Port> open_port(const Place& place, Log log) {
  return std::make_unique<ClientPort>(place, log);
}

}  // namespace uroce::shared
