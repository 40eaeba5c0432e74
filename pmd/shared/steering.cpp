#include "pmd/shared/steering.h"

#include <algorithm>

#include "roce/resource/qp_table.h"

namespace uroce::shared {

std::optional<Slot> BlockOwners::owner_of(uint32_t number) noexcept {
  const uint32_t block = claims_.permutation(numbers_).inverse(number) / block_size_;
  if (owners_[block] != kUnknown) return owners_[block];
  if (block == unowned_) return {};
  const auto found = claims_.registry().owner(Claims::name_of(numbers_, block));
  if (found) {
    owners_[block] = *found;
  } else {
    unowned_ = block;
  }
  return found;
}

Steering::Steering(const rings::Registry& registry, const Claims& claims)
    : registry_(registry),
      qp_owners_(claims, Claims::Numbers::qp, roce::QpTable::kBits),
      comm_id_owners_(claims, Claims::Numbers::comm_id, cm::kCommIdBits) {}

Slot Steering::find_owner(QpNumber qp) noexcept {
  const std::optional<Slot> found = qp_owners_.owner_of(value_of(qp) & kMask24);
  if (found) recent_qps_[value_of(qp) % recent_qps_.size()] = {qp, *found};
  return found.value_or(registry_.slot());
}

void Steering::forget_owners(Time now) noexcept {
  expiry_ = now + roce::QpTable::kUnconnectedRest / 2;
  qp_owners_.forget_all();
  comm_id_owners_.forget_all();
  recent_qps_.fill({});
}

void Steering::forget(Slot slot) noexcept {
  qp_owners_.forget(slot);
  comm_id_owners_.forget(slot);
  recent_qps_.fill({});
  for (auto request = requests_.begin(); request != requests_.end();) {
    const auto& [requester, open] = *request++;
    if (open.listener == slot) close_request(requester);
  }
}

std::span<const Slot> Steering::members(Bytes frame) noexcept {
  wire::HeaderCopy headers;
  wire::Packet packet;
  if (wire::parse_exposed(frame, headers, packet) != wire::Verdict::good) return {};
  if (group_ == packet.destination()) return members_;
  members_.clear();
  try {
    registry_.find_members(name_of_group(packet.destination()), members_);
    group_ = packet.destination();
  } catch (const std::bad_alloc&) {
    group_.reset();
  }
  return members_;
}

Slot Steering::addressee(Bytes frame) noexcept {
  wire::HeaderCopy headers;
  wire::Packet packet;
  if (wire::parse_exposed(frame, headers, packet) != wire::Verdict::good ||
      packet.size() != sizeof(cm::Mad)) {
    return registry_.slot();
  }
  try {
    const std::optional<cm::Message> message = cm::decode(load<cm::Mad>(packet.payload.data()));
    return (message ? addressee(*message, packet.source()) : std::nullopt)
        .value_or(registry_.slot());
  } catch (const std::bad_alloc&) {
    return registry_.slot();
  }
}

std::optional<Slot> Steering::addressee(const cm::Message& message, const IpAddress& sender) {
  const Requester requester{sender, message.sender()};
  if (const auto* req = std::get_if<cm::Req>(&message.body)) {
    return steer_request(requester, req->service);
  }
  if (const auto* lookup = std::get_if<cm::SidrReq>(&message.body)) {
    return steer_request(requester, lookup->service);
  }
  // Any other message from a requester means that it has stopped repeating its request.
  const std::optional<Slot> listener = close_request(requester);
  // A requester that gives up before the REP does not know the receiver's id.
  return message.receiver() != cm::CommId{} ? owner(message.receiver()) : listener;
}

std::optional<Slot> Steering::steer_request(const Requester& requester,
                                            const cm::Service& service) {
  constexpr size_t kMostRequests = 16'384;
  if (const auto known = requests_.find(requester); known != requests_.end()) {
    return known->second.listener;
  }
  const std::optional<Slot> found = listening_process(registry_, service);
  if (!found) return {};
  std::list<Requester> newest{requester};
  requests_.emplace(requester, OpenRequest{*found, newest.begin()});
  requests_by_age_.splice(requests_by_age_.end(), newest);
  if (requests_.size() > kMostRequests) close_request(requests_by_age_.front());
  return found;
}

std::optional<Slot> Steering::close_request(Requester requester) noexcept {
  const auto request = requests_.extract(requester);
  if (!request) return {};
  requests_by_age_.erase(request.mapped().age);
  return request.mapped().listener;
}

std::optional<Slot> listening_process(const rings::Registry& registry, const cm::Service& service) {
  if (!service.is_well_formed()) return {};
  const IpAddress wanted = service.destination().ip;
  const IpAddress wildcard = cm::wildcard_like(wanted);
  for (const rings::Range addresses :
       {range_of_address(wanted, true), range_of_address(wildcard, true),
        range_of_address(wildcard, false)}) {
    const rings::Range range =
        range_of_port(static_cast<cm::PortSpace>(service.space), service.port, addresses);
    if (const std::optional<Slot> found = registry.owner(name_of_listener(range))) return found;
  }
  return {};
}

}  // namespace uroce::shared
