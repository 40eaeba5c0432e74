// The state that all ids and exchanges of a device share.
#pragma once

#include <unordered_map>

#include "roce/base/permutation.h"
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
  /// Starting PSNs are a count under this permutation, so that one does not give away the next.
  Permutation psn_order;
  uint32_t psns_drawn = 0;
  Counters counters;
  /// The local QPs of connections that have sent a REP. The first data on such a QP counts as the
  /// RTU.
  std::unordered_map<QpNumber, CommId> awaiting_rtu;
  /// See Manager::set_listener_grace().
  Duration listener_grace{};
  /// When we last sent a message that ends an exchange and gets no answer: a DREP, REJ or SIDR_REP.
  Time last_final_message = Time::min();

  void send(const Path& path, const Mad& mad);

  Psn draw_psn() { return Psn(psn_order.forward(psns_drawn++ & kMask24)); }

  [[nodiscard]] Guid guid() const { return network.status().mac.eui64(); }

  /// The largest path MTU that the route carries; none if even the smallest does not fit.
  [[nodiscard]] std::optional<ibv_mtu> path_mtu(const Path& path) const;

  [[nodiscard]] bool owns(const IpAddress& address) const;

  /// None if `local` is not an address of the device.
  [[nodiscard]] std::optional<Path> path(const IpAddress& local, const IpAddress& remote) const;

  /// The errno for an unreachable destination: ENETUNREACH if it has no route, or else
  /// EHOSTUNREACH.
  [[nodiscard]] int why_unreachable(const IpAddress& remote) const;

  /// Some address of the device, of the same family as `like` if possible.
  [[nodiscard]] std::optional<IpAddress> any_address(const IpAddress& like) const;
};

}  // namespace uroce::cm
