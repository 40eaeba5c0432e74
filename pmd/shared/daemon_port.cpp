#include "pmd/shared/daemon_port.h"

#include "pmd/host/delegated_network.h"
#include "pmd/shared/cm_registry.h"
#include "pmd/shared/shared_ledger.h"
#include "roce/wire/frame.h"

namespace uroce::shared {
namespace {

using wire::Ethernet;
using wire::VlanTag;

/// A network cannot be made to wait, so these rings are longer than a client's.
constexpr uint32_t kDaemonRingLines = 32768;
/// The network may lose a dead client's disconnects, so they are sent this many times.
constexpr uint32_t kDisconnectRounds = 3;

/// None unless it is a whole RoCE packet. is_roce() leaves these last checks to an engine, and none
/// sees what a client sends.
std::optional<IpAddress> source_of(const wire::EthernetPayload& payload) {
  constexpr size_t kUdpAndBth = sizeof(wire::Udp) + sizeof(wire::Bth);
  if (!payload.is_roce()) return {};
  if (payload.type == wire::kEtherTypeIpv4) {
    const auto ip = load<wire::Ipv4>(payload.bytes.data());
    const bool is_fragment = (ip.fragment & wire::Ipv4::kFragmentBits) != 0;
    if (is_fragment || payload.bytes.size() < sizeof ip + kUdpAndBth) return {};
    return IpAddress::from_v4(ip.source);
  }
  const auto ip = load<wire::Ipv6>(payload.bytes.data());
  const bool is_v6 = ip.version_class_flow >> 28 == 6 && !ip.source.is_v4();
  if (!is_v6 || payload.bytes.size() < sizeof ip + kUdpAndBth) return {};
  return ip.source;
}

}  // namespace

DaemonPort::DaemonPort(std::unique_ptr<pmd::Port> uplink, const Place& place, uint16_t vlan_id,
                       Log log)
    : uplink_(std::move(uplink)),
      wire_(uplink_->link()),
      network_(uplink_->network()),
      vlan_id_(vlan_id),
      log_(log),
      member_(place, *this, counters_, kDaemonRingLines),
      disconnect_sender_(
          [this](const auto& datagram) {
            return is_ours(datagram.local) && !is_ours(datagram.remote) &&
                   datagram.local.is_v4() == datagram.remote.is_v4();
          },
          kDisconnectRounds) {
  if (!member_.registry.claim(kDaemon)) {
    refuse(EBUSY, "another uroced serves ", device_folder(place).native(),
           ": stop it, or give this one another --runtime-dir");
  }
  write_status(*member_.membership.files, network_.status());
  member_.registry.enlist(kNetworked);
  // Clients that start later find the daemon in the registry.
  for (const Slot slot : member_.registry.everybody()) {
    if (slot != member_.slot()) member_.mesh.tell(slot, Note{Note::Kind::news}.bytes());
  }
}

void DaemonPort::serve(roce::Resources& resources, roce::ManagementPort& management) {
  management_ = &management;
  resources.qps.share(std::make_unique<SharedLedger>([this]() -> Claims& { return member_.claims; },
                                                     Claims::Numbers::qp));
}

std::unique_ptr<cm::Registry> DaemonPort::cm_registry(uint64_t secret) {
  return std::make_unique<CmRegistry>([this]() -> Member& { return member_; }, secret);
}

pmd::Rest DaemonPort::rest(Time now) {
  polled_at_ = kNever;
  pmd::Rest rest = member_.mesh.rest(now);
  rest.until = std::min(rest.until, disconnect_sender_.deadline());
  return rest;
}

void DaemonPort::append_counters(std::vector<pmd::NamedCount>& counts) const {
  counts.insert(counts.end(), {{"forwarded_from_clients", from_clients_},
                               {"forwarded_to_clients", to_clients_},
                               {"refused_from_clients", refused_}});
  counters_.append_to(counts);
  uplink_->append_counters(counts);
}

std::span<const wire::RxFrame> DaemonPort::receive(Time now) {
  member_.steering.expire(now);
  size_t count = 0;
  const std::span<const wire::RxFrame> frames = wire_.receive(now);
  const Duration poll_gap = now - std::min(std::exchange(polled_at_, now), now);
  // The clients' controllers must not take the waits in this process for a queue on the network.
  if (!frames.empty()) member_.begin_burst(pmd::steady_now() - poll_gap - outbound_wait_);
  for (const wire::RxFrame& frame : frames) {
    if (!forward_to_clients(frame)) unowned_[count++] = frame;
  }
  member_.end_burst();
  forward_to_network(now);
  if (network_.epoch() != announced_epoch_) announce();
  if (now >= disconnect_sender_.deadline() && management_ != nullptr)
    disconnect_sender_.run(*management_, now);
  return {unowned_.data(), count};
}

bool DaemonPort::forward_to_clients(const wire::RxFrame& frame) {
  const auto forward = [&](Slot slot) {
    const bool taken = slot != member_.slot() && member_.put(slot, frame.bytes(), frame.vlan_tag());
    to_clients_ += taken ? 1 : 0;
    return taken;
  };
  if (frame.size > wire::kMaxFrameSize) return false;
  const QpNumber qp = wire::peek_destination(frame.bytes());
  if (qp != kMulticastQp) return forward(member_.addressee(frame.bytes(), qp));
  // The port brings back what a client sends to a group, and the others have had that already.
  if (load<Ethernet>(frame.data).source == network_.status().mac) return true;
  return std::ranges::count_if(member_.steering.members(frame.bytes()), forward) > 0;
}

// Frames stay in their rings until the port has room for them.
void DaemonPort::forward_to_network(Time now) {
  const std::span<wire::TxFrame> buffers =
      member_.mesh.has_frames() ? wire_.reserve() : std::span<wire::TxFrame>();
  size_t count = 0;
  for (const wire::RxFrame& frame : member_.mesh.receive(now, buffers.size())) {
    wire::TxFrame& buffer = buffers[count];
    buffer.size = copy_out(frame.bytes(), buffer.data);
    if (buffer.size != 0) {
      ++count;
    } else {
      ++refused_;
    }
  }
  if (count == 0) return;
  outbound_wait_ = member_.mesh.wait_until(pmd::steady_now());
  wire_.transmit(count, now);
  from_clients_ += count;
}

// The daemon has the privilege to send any frame, and a client has not. So it writes the Ethernet
// header itself, and checks its own copy of the rest, which the client cannot change meanwhile.
uint32_t DaemonPort::copy_out(Bytes frame, uint8_t* to) const {
  const wire::NetworkStatus& status = network_.status();
  if (frame.size() < wire::kShortestFrame) return 0;
  const auto given = load<Ethernet>(frame.data());
  const auto payload = wire::EthernetPayload::of(frame);
  const VlanTag tag{static_cast<uint16_t>((payload.vlan & ~VlanTag::kIdMask) | vlan_id_),
                    payload.type};
  const Bytes packet = payload.bytes;
  if (packet.size() > status.mtu) return 0;

  const Be16 outer_type = vlan_id_ != 0 ? Be16(wire::kEtherTypeVlan) : tag.type;
  uint8_t* copy = store(to, Ethernet{given.destination, status.mac, outer_type});
  if (vlan_id_ != 0) copy = store(copy, tag);
  std::memcpy(copy, packet.data(), packet.size());
  const std::optional<IpAddress> source = source_of({{copy, packet.size()}, tag.type});
  return source && is_ours(*source) ? static_cast<uint32_t>(copy + packet.size() - to) : 0;
}

bool DaemonPort::is_ours(const IpAddress& address) const {
  return pmd::has_address(network_.status(), address);
}

void DaemonPort::announce() {
  announced_epoch_ = network_.epoch();
  try {
    write_status(*member_.membership.files, network_.status());
  } catch (const std::exception& error) {
    report(error.what());
  }
  try {
    for (const auto& [slot, groups] : clients_) {
      member_.mesh.tell(slot, Note{Note::Kind::news}.bytes());
    }
  } catch (const std::bad_alloc&) {
    // The next poll tries again.
    --announced_epoch_;
  }
}

void DaemonPort::met(Slot slot) {
  clients_.try_emplace(slot);
  if (!read_status(*member_.membership.files))
    write_status(*member_.membership.files, network_.status());
  member_.mesh.tell(slot, Note{Note::Kind::news}.bytes());
}

void DaemonPort::heard(Slot slot, const rings::Note& bytes) {
  constexpr size_t kMostGroups = 16'384;
  Note note = Note::of(bytes);
  std::set<IpAddress>& groups = clients_[slot];
  if (note.kind == Note::Kind::next_hop) {
    const wire::NextHop hop = network_.next_hop(note.source, note.destination, now());
    note.state = hop.state;
    note.mac = hop.mac;
    note.vlan_id = vlan_id_;
    const uint32_t mtu = network_.route_mtu(note.source, note.destination);
    if (mtu < network_.status().mtu) note.mtu = static_cast<uint16_t>(mtu);
    member_.mesh.tell(slot, note.bytes());
  } else if (note.kind == Note::Kind::join) {
    if (groups.contains(note.destination) || groups.size() >= kMostGroups) return;
    network_.join(note.destination, now());
    groups.insert(note.destination);
  } else if (note.kind == Note::Kind::leave && groups.erase(note.destination) > 0) {
    network_.leave(note.destination, now());
  }
}

rings::Note DaemonPort::answer(const rings::Note& question) {
  Note note = Note::of(question);
  note.source = network_.source_for(note.destination).value_or(IpAddress{});
  return note.bytes();
}

void DaemonPort::lost(Slot slot, rings::SharedMemory record) {
  disconnect_sender_.add(std::move(record));
  const auto client = clients_.extract(slot);
  if (!client) return;
  for (const IpAddress& group : client.mapped()) network_.leave(group, now());
}

void DaemonPort::report(std::string_view problem) noexcept { log_(problem); }

}  // namespace uroce::shared
