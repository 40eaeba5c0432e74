#include "roce/transport/management_port.h"

#include "roce/transport/context.h"

namespace uroce::roce {
namespace {

constexpr uint8_t kDatagramOpcode = wire::opcode_of(wire::Transport::ud, wire::Operation::send);

}  // namespace

ManagementPort::ManagementPort(Context& context) : context_(context) {
  established_.reserve(kMaxQueued);
}

// If the list is full, only the RTU can establish the connection.
void ManagementPort::note_established(QpNumber qp) {
  const std::lock_guard held(lock_);
  if (established_.size() < kMaxQueued) established_.push_back(qp);
  has_established_ = true;
}

void ManagementPort::run_agent() {
  if (resume_at_ <= context_.now()) resume_at_ = kNever;
  if (has_established_.exchange(false)) {
    const std::lock_guard held(lock_);
    for (const QpNumber qp : established_) agent_->communication_established(qp, context_.now());
    established_.clear();
  }
  if (agent_->deadline() <= context_.now()) agent_->run_timers(context_.now());
}

void ManagementPort::send(const ManagementDatagram& datagram) {
  try {
    if (ready_.size() < queue_limit()) return ready_.push_back(datagram);
  } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): counted below, as lost
  }
  context_.count(Counter::tx_management_overflow);
}

void ManagementPort::receive(const wire::Packet& packet) {
  if (agent_ == nullptr) return context_.count(Counter::rx_unknown_qp);
  if (packet.bth.opcode != kDatagramOpcode) return context_.count(Counter::rx_wrong_transport);
  if (!context_.is_ours(packet.destination())) return context_.count(Counter::rx_wrong_destination);
  const auto matches = [&](uint16_t ours) { return wire::pkeys_match(ours, packet.bth.pkey); };
  if (std::ranges::none_of(context_.resources().pkeys, matches)) {
    return context_.count(Counter::rx_pkey_violations);
  }
  if (packet.deth().qkey != wire::kManagementQkey) {
    return context_.count(Counter::rx_qkey_violations);
  }
  if (packet.size() != ManagementDatagram::kSize) return context_.count(Counter::rx_malformed);

  ManagementDatagram datagram{packet.destination(), packet.source(), packet.traffic_class()};
  datagram.mad = load<decltype(datagram.mad)>(packet.payload.data());
  agent_->receive(datagram, context_.now());
}

[[gnu::noinline]] void ManagementPort::transmit(wire::Link& link, uint32_t spare) {
  constexpr Duration kFullQueueWait = std::chrono::microseconds(500);
  while (!ready_.empty() && context_.batch().room() > spare) {
    // A dropped datagram would be sent again only seconds later.
    if (!link.has_room_for({ready_.front().remote, kManagementQp})) {
      resume_at_ = context_.now() + kFullQueueWait;
      return;
    }
    if (!try_send(ready_.front())) {
      if (parked_.size() < queue_limit()) {
        parked_.splice(parked_.end(), ready_, ready_.begin());
        continue;
      }
      context_.count(Counter::tx_management_overflow);
    }
    ready_.pop_front();
  }
}

bool ManagementPort::try_send(const ManagementDatagram& datagram) {
  Path path;
  path.set({.destination = datagram.remote, .traffic_class = datagram.traffic_class},
           datagram.local);
  if (!context_.resolve(path, {kManagementQp, kManagementQp})) return false;

  path.set_bth(wire::Bth::kMigrated, context_.resources().pkeys[0], value_of(kManagementQp));
  const TxPacket packet =
      context_.batch().start(path, {kDatagramOpcode, next_psn_.value(), ManagementDatagram::kSize});
  packet.put(wire::Header::deth, wire::Deth{wire::kManagementQkey, value_of(kManagementQp)});
  store(packet.payload, datagram.mad);
  Traffic of_no_qp;
  if (!context_.batch().add_filled(path, packet, of_no_qp) && agent_ != nullptr) {
    agent_->unreachable(datagram, context_.now());
  }
  next_psn_ += 1;
  return true;
}

}  // namespace uroce::roce
