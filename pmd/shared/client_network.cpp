#include "pmd/shared/client_network.h"

#include "pmd/host/prefix.h"
#include "pmd/kernel/no_cancel.h"
#include "pmd/shared/host_addresses.h"

namespace uroce::shared {
namespace {

using HopState = wire::NextHop::State;

/// How many of each kind of the daemon's answers are cached, before the cache is emptied.
constexpr size_t kMostAnswers = 16'384;

}  // namespace

ClientNetwork::ClientNetwork(std::function<void()> attach) : attach_(std::move(attach)) {}

void ClientNetwork::attached(Member& member) {
  member_ = &member;
  host_watch_ = watch_host_addresses();
  if (host_watch_.is_open()) member.mesh.watch(host_watch_.get());
  const bool is_first = status_.addresses.empty();
  if (is_first) status_ = host_status();
  is_networked_ = false;
  if (member.registry.has_members(kNetworked)) follow_daemon();
  if (!is_first) follow_host();
}

void ClientNetwork::detached() noexcept {
  member_ = nullptr;
  awaits_daemon_ = false;
  host_watch_ = Descriptor();
  daemon_.reset();
  hops_.clear();
  sources_.clear();
  joins_.clear();
}

void ClientNetwork::heard(Slot slot, const Note& note) {
  if (note.kind == Note::Kind::news) follow_daemon();
  if (note.kind == Note::Kind::next_hop && slot == daemon_) take_hop(note);
}

void ClientNetwork::lost(Slot slot) {
  if (slot != daemon_) return;
  daemon_.reset();
  awaits_daemon_ = true;
  advance_epoch();
}

void ClientNetwork::follow_host() {
  discard_news(host_watch_);
  if (!is_networked_) publish(host_status(status_.addresses));
}

void ClientNetwork::review(Time now) noexcept {
  constexpr Duration kPause = std::chrono::milliseconds(20);
  const NoCancel no_cancel;
  if (std::exchange(next_review_, now + kPause) == Time()) return;
  try {
    follow_daemon();
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the next review tries again
  }
}

void ClientNetwork::follow_daemon() {
  awaits_daemon_ = true;
  std::optional<wire::NetworkStatus> status = read_status(*member_->membership.files);
  const bool has_status = status.has_value();
  if (status) {
    member_->registry.enlist(kNetworked);
    is_networked_ = true;
    publish(std::move(*status));
  }
  for (auto& [ends, hop] : hops_) hop.asked = false;
  sources_.clear();
  advance_epoch();
  const std::optional<Slot> daemon = member_->registry.owner(kDaemon);
  if (daemon != daemon_) {
    daemon_.reset();
    if (daemon && !greet(*daemon)) return;
    daemon_ = daemon;
  }
  awaits_daemon_ = daemon && !has_status;
  next_review_ = {};
}

bool ClientNetwork::greet(Slot daemon) {
  // Opening the ring also gives the daemon our disconnect record.
  if (member_->mesh.tx_ring(daemon) == nullptr) return false;
  for (const auto& [group, count] : joins_) {
    member_->mesh.tell(daemon, Note{.kind = Note::Kind::join, .destination = group}.bytes());
  }
  return true;
}

void ClientNetwork::publish(wire::NetworkStatus status) {
  // The daemon writes its port's MAC into the frames.
  status.mac = status_.mac;
  status_ = std::move(status);
  advance_epoch();
}

void ClientNetwork::tell_daemon(const Note& note) {
  if (daemon_) member_->mesh.tell(*daemon_, note.bytes());
}

wire::NextHop ClientNetwork::remote_hop(const IpAddress& source, const IpAddress& destination) {
  try {
    return ask_daemon_for_hop(source, destination);
  } catch (const std::bad_alloc&) {
    // A new epoch makes the caller ask again.
    advance_epoch();
    return {HopState::pending};
  }
}

// An answer that may be out of date serves until the new one comes, or the next daemon does.
wire::NextHop ClientNetwork::ask_daemon_for_hop(const IpAddress& source,
                                                const IpAddress& destination) {
  if (hops_.size() > kMostAnswers) {
    std::erase_if(hops_, [](const auto& entry) {
      return !entry.second.asked || entry.second.answer.state != HopState::pending;
    });
  }
  Hop& hop = hops_[{source, destination}];
  const bool is_resolved = hop.answer.state == HopState::resolved;
  if (!daemon_) return is_resolved ? hop.answer : wire::NextHop{};
  if (!hop.asked) {
    if (!is_resolved) hop.answer = {HopState::pending};
    tell_daemon({.kind = Note::Kind::next_hop, .source = source, .destination = destination});
    hop.asked = true;
  }
  awaits_daemon_ |= hop.answer.state == HopState::pending;
  return hop.answer;
}

uint32_t ClientNetwork::route_mtu(const IpAddress& source, const IpAddress& destination) const {
  const auto hop = hops_.find({source, destination});
  const bool is_known = hop != hops_.end() && hop->second.mtu != 0;
  return is_known ? std::min(hop->second.mtu, status_.mtu) : status_.mtu;
}

void ClientNetwork::take_hop(const Note& note) {
  const auto entry = hops_.find({note.source, note.destination});
  if (entry == hops_.end()) return;
  entry->second.mtu = note.mtu;
  wire::NextHop& known = entry->second.answer;
  if (note.state == known.state && note.mac == known.mac) return;
  known = {note.state, note.mac};
  if (note.vlan_id != 0) known.vlan_id = note.vlan_id;
  advance_epoch();
}

std::optional<IpAddress> ClientNetwork::own_address_like(const IpAddress& other) const {
  std::optional<IpAddress> link_local;
  for (const IpAddress& address : status_.addresses) {
    if (address.is_unspecified() || address.is_v4() != other.is_v4()) continue;
    if (pmd::is_link_local(address) == pmd::is_link_local(other)) return address;
    if (!link_local && pmd::is_link_local(address)) link_local = address;
  }
  return link_local;
}

std::optional<IpAddress> ClientNetwork::source_for(const IpAddress& destination) {
  constexpr Duration kTimeout = std::chrono::milliseconds(100);
  if (is_ours(destination)) return destination;
  if (destination.is_multicast()) return own_address_like(destination);
  attach_();
  if (!daemon_) return {};
  if (const auto known = sources_.find(destination); known != sources_.end()) return known->second;
  const Note question{.kind = Note::Kind::source, .destination = destination};
  const std::optional<rings::Note> answer = member_->mesh.ask(*daemon_, question.bytes(), kTimeout);
  // The caller has the device's lock, so a slow daemon is not waited for.
  if (!answer) return own_address_like(destination);
  if (sources_.size() > kMostAnswers) sources_.clear();
  const IpAddress source = Note::of(*answer).source;
  return sources_[destination] = is_ours(source) ? std::optional(source) : std::nullopt;
}

void ClientNetwork::join(const IpAddress& group, Time /*now*/) {
  if (!group.is_multicast()) refuse(EINVAL, group, " is not a multicast address");
  attach_();
  if (joins_[group]++ > 0) return;
  try {
    member_->registry.enlist(name_of_group(group));
    tell_daemon({.kind = Note::Kind::join, .destination = group});
  } catch (...) {
    joins_.erase(group);
    member_->registry.release(name_of_group(group));
    throw;
  }
}

void ClientNetwork::leave(const IpAddress& group, Time /*now*/) {
  const auto found = joins_.find(group);
  if (found == joins_.end() || --found->second > 0) return;
  joins_.erase(found);
  member_->registry.release(name_of_group(group));
  try {
    tell_daemon({.kind = Note::Kind::leave, .destination = group});
  } catch (const std::bad_alloc&) {  // NOLINT(*-empty-catch): it stays in the group until we go
  }
}

}  // namespace uroce::shared
