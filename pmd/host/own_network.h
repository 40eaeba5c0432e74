// The network of a port that has no kernel behind it, where we are the whole IP host.
#pragma once

#include "pmd/host/group_reporter.h"
#include "pmd/host/resolver.h"
#include "pmd/host/settings.h"
#include "pmd/host/tap.h"

namespace uroce::pmd {

class OwnNetwork final : public HostNetwork {
 public:
  /// `tap` may be null, and starts with the addresses of `settings`. Throws Error.
  OwnNetwork(Adapter& adapter, const HostSettings& settings, std::unique_ptr<Tap> tap,
             Counters& counters, Time now);

  // These three throw Error.
  void add_address(const Prefix& prefix, Time now);
  void remove_address(const IpAddress& address, Time now);
  /// Without a MAC it forgets the neighbour.
  void set_neighbour(const IpAddress& address, const std::optional<MacAddress>& mac);

  [[nodiscard]] const Neighbours& neighbours() const { return neighbours_; }

  /// Asks the application for each next hop again.
  void forget_next_hops() { advance_epoch(); }

  /// As take(), for a frame that also goes to the application, and so is not counted as dropped.
  void overhear(const Frame& frame, Time now);
  void take(const Frame& frame, Time now) override;
  void follow_adapter(const Adapter::State& state, Time now) override;
  void run_timers(Time now) override;
  Rest rest() override;

 private:
  wire::NextHop resolve(const IpAddress& source, const IpAddress& destination, Time now) override;
  std::optional<IpAddress> choose_source(const IpAddress& destination) override;
  void subscribe(const IpAddress& group, Time now) override;
  void unsubscribe(const IpAddress& group, Time now) override;

  /// The neighbour to hand a packet for `destination` to.
  [[nodiscard]] std::optional<IpAddress> route(const IpAddress& destination) const;
  std::variant<Outcome, Counter> handle(const Frame& frame, Time now);
  Outcome answer_echo(const Datagram& request);
  void read_tap(Time now);
  GroupReporter& reporter_for(const IpAddress& group) { return group.is_v4() ? igmp_ : mld_; }
  [[nodiscard]] Time protocol_deadline() const;
  /// Publishes neighbour changes and sets the deadline. Call it after changing either.
  void settle(Time now);

  Adapter& adapter_;
  std::vector<IpAddress> gateways_;
  const bool answers_;
  decltype(HostSettings::next_hop) ask_application_;
  Sender sender_;
  Neighbours neighbours_;
  Resolver resolver_;
  GroupReporter igmp_;
  GroupReporter mld_;
  uint8_t active_member_ = 0;
  std::unique_ptr<Tap> tap_;
  Time next_tap_read_ = kNever;
  Duration tap_interval_{};
};

}  // namespace uroce::pmd
