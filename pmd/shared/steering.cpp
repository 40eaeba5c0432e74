#include "pmd/shared/steering.h"

#include <algorithm>

namespace uroce::shared {

Slot Steering::find_owner(uint32_t block) noexcept {
  const auto found = block == unowned_ ? std::nullopt : registry_.owner(name_of_qp_block(block));
  if (found) {
    owners_[block] = static_cast<uint16_t>(value_of(*found) + 1);
  } else {
    unowned_ = block;
  }
  return found.value_or(registry_.slot());
}

void Steering::forget(Slot slot) noexcept {
  std::ranges::replace(owners_, static_cast<uint16_t>(value_of(slot) + 1), uint16_t{0});
  std::erase_if(requests_, [slot](const auto& request) { return request.second == slot; });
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
  using cm::PeerName;
  if (const auto* req = std::get_if<cm::Req>(&message.body)) {
    return admitter(PeerName::of_request(sender, req->guid, req->sender), req->service);
  }
  if (const auto* lookup = std::get_if<cm::SidrReq>(&message.body)) {
    return admitter(PeerName::of_lookup(sender, lookup->sender), lookup->service);
  }
  if (message.receiver() != cm::CommId{}) return slot_of(message.receiver());
  // A peer that gives up before the REP has not learnt our id.
  const auto* rej = std::get_if<cm::Rej>(&message.body);
  if (rej == nullptr) return {};
  const auto request = requests_.find(PeerName::of_request(sender, rej->info, rej->sender));
  if (request == requests_.end()) return {};
  return request->second;
}

std::optional<Slot> Steering::admitter(const cm::PeerName& request, const cm::Service& service) {
  constexpr size_t kMostRequests = 16'384;
  if (const auto known = requests_.find(request); known != requests_.end()) return known->second;
  const std::optional<Slot> found = listening_process(registry_, service);
  if (!found) return {};
  requests_by_age_.push_back(request);
  requests_.emplace(request, *found);
  if (requests_by_age_.size() > kMostRequests) {
    requests_.erase(requests_by_age_.front());
    requests_by_age_.pop_front();
  }
  return found;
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
