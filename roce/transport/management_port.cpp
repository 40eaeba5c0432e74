#include "roce/transport/management_port.h"

#include "roce/transport/engine.h"

namespace uroce::roce {
namespace {

constexpr uint8_t kDatagramOpcode = wire::opcode_of(wire::Transport::ud, wire::Operation::send);

}  // namespace

ManagementPort::ManagementPort(Engine& engine) : engine_(engine) {
  lock_.enable();
  established_.reserve(kMaxQueued);
}

// If the list is full, the connection is left to its RTU.
void ManagementPort::note_established(QpNumber qp) {
  const std::lock_guard held(lock_);
  if (established_.size() < kMaxQueued) established_.push_back(qp);
  has_established_ = true;
}

void ManagementPort::run_agent() {
  if (has_established_.exchange(false)) {
    const std::lock_guard held(lock_);
    for (const QpNumber qp : established_) agent_->communication_established(qp, engine_.now());
    established_.clear();
  }
  if (agent_->deadline() <= engine_.now()) agent_->run_timers(engine_.now());
}

void ManagementPort::send(const ManagementDatagram& datagram) {
  try {
    if (ready_.size() < queue_limit()) return ready_.push_back(datagram);
  } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): counted below, as lost
  }
  engine_.count(Counter::tx_management_overflow);
}

void ManagementPort::receive(const wire::Packet& packet) {
  if (agent_ == nullptr) return engine_.count(Counter::rx_unknown_qp);
  if (packet.bth.opcode != kDatagramOpcode) return engine_.count(Counter::rx_wrong_transport);
  if (!engine_.is_ours(packet.destination)) return engine_.count(Counter::rx_wrong_destination);
  const auto matches = [&](uint16_t ours) { return wire::pkeys_match(ours, packet.bth.pkey); };
  if (std::ranges::none_of(engine_.resources().pkeys, matches)) {
    return engine_.count(Counter::rx_pkey_violations);
  }
  if (packet.deth().qkey != wire::kManagementQkey) {
    return engine_.count(Counter::rx_qkey_violations);
  }
  if (packet.size() != ManagementDatagram::kSize) return engine_.count(Counter::rx_malformed);

  ManagementDatagram datagram{packet.destination, packet.source, packet.traffic_class()};
  datagram.mad = load<decltype(datagram.mad)>(packet.payload.data());
  agent_->receive(datagram, engine_.now());
}

void ManagementPort::transmit(uint32_t spare) {
  while (!ready_.empty() && engine_.outbox().room() > spare) {
    if (!try_send(ready_.front())) {
      if (parked_.size() < queue_limit()) {
        parked_.splice(parked_.end(), ready_, ready_.begin());
        continue;
      }
      engine_.count(Counter::tx_management_overflow);
    }
    ready_.pop_front();
  }
}

bool ManagementPort::try_send(const ManagementDatagram& datagram) {
  Path path;
  path.aim({.destination = datagram.remote, .traffic_class = datagram.traffic_class},
           datagram.local);
  if (!path.resolve(engine_.network(), {kManagementQp, kManagementQp}, engine_.now())) return false;

  const wire::Bth bth{kDatagramOpcode, wire::Bth::kMigrated, engine_.resources().pkeys[0],
                      value_of(kManagementQp), next_psn_.value()};
  const Draft draft = engine_.outbox().draft(path, bth, ManagementDatagram::kSize);
  draft.put(wire::Header::deth, wire::Deth{wire::kManagementQkey, value_of(kManagementQp)});
  draft.seal(datagram.mad);
  engine_.post(path, draft);
  next_psn_ += 1;
  if (draft.doomed && agent_ != nullptr) agent_->unreachable(datagram, engine_.now());
  return true;
}

}  // namespace uroce::roce
