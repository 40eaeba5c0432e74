// What all the ids and exchanges of a device share.
#pragma once

#include <unordered_map>

#include "roce/base/random.h"
#include "roce/cm/counters.h"
#include "roce/cm/registry.h"
#include "roce/cm/timers.h"
#include "roce/wire/network.h"

namespace uroce::cm {

class ExchangeTable;

struct Host {
  roce::ManagementSender& sender;
  wire::Network& network;
  Registry& registry;
  ExchangeTable& exchanges;
  Timers timers;
  Random random;
  Counters counters;
  /// The QPs whose REP is out: data for one stands in for its RTU.
  std::unordered_map<QpNumber, CommId> awaiting_rtu;
  Duration listener_grace{};
  /// When an id last sent a DREP, a REJ or the answer to a lookup.
  Time last_farewell = Time::min();

  void send(const Path& path, const Mad& mad);

  [[nodiscard]] Guid guid() const { return network.status().mac.eui64(); }

  /// The largest path MTU that the route carries; none if even the smallest does not fit.
  [[nodiscard]] std::optional<ibv_mtu> path_mtu(const Path& path) const;

  [[nodiscard]] bool owns(const IpAddress& address) const;

  /// None if `local` is not an address of the device.
  [[nodiscard]] std::optional<Path> path(const IpAddress& local, const IpAddress& remote) const;

  /// The errno for a destination that the network calls unreachable: no route, or no answer.
  [[nodiscard]] int why_unreachable(const IpAddress& remote) const;

  /// An address of the device, in the family of `like` if it has one.
  [[nodiscard]] std::optional<IpAddress> any_address(const IpAddress& like) const;
};

}  // namespace uroce::cm
