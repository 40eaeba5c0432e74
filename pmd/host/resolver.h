// Speaks ARP and IPv6 neighbour discovery: asks, answers and announces.
#pragma once

#include "pmd/host/datagram.h"
#include "pmd/host/neighbours.h"

namespace uroce::pmd {

/// What became of a message.
enum class Outcome : uint8_t {
  /// We have replied, so the tap's kernel need not see it.
  answered,
  /// We have learnt from it. It also goes to the tap, so that the kernel can.
  noted,
  for_another,
  malformed,
};

class Resolver {
 public:
  /// If `answers` is false, it sends requests and learns, but never replies or announces.
  Resolver(HostNetwork& network, Neighbours& neighbours, Sender& sender, Counters& counters,
           bool answers)
      : network_(network),
        neighbours_(neighbours),
        sender_(sender),
        counters_(counters),
        answers_(answers) {}

  Outcome take_arp(Bytes payload, Time now);
  /// Takes a neighbour solicitation or advertisement.
  Outcome take_discovery(const Datagram& datagram, Time now);

  /// Sends a gratuitous ARP or an unsolicited advertisement for `address`, twice.
  void announce(const IpAddress& address, Time now);

  void run_timers(Time now);
  [[nodiscard]] Time deadline() const;

 private:
  struct Announcement {
    Time due;
    uint8_t left = 0;
  };

  Outcome take_solicitation(const Datagram& datagram, const IpAddress& target,
                            const std::optional<MacAddress>& mac, Time now);
  Outcome take_advertisement(const Discovery& message, const std::optional<MacAddress>& mac,
                             Time now);
  void request(const Neighbours::Request& request);
  void send_announcement(const IpAddress& address);
  void send_discovery(const MacAddress& peer, const IpAddress& source, const IpAddress& destination,
                      const Discovery& message);

  HostNetwork& network_;
  Neighbours& neighbours_;
  Sender& sender_;
  Counters& counters_;
  const bool answers_;
  std::map<IpAddress, Announcement> announcements_;
};

}  // namespace uroce::pmd
