// What the processes of a device agree on: the names in their registry, the notes between a client
// and the daemon, and the daemon's description of its port, which is the content of the registry
// file. rings::kVersion covers it all.
#pragma once

#include "pmd/rings/tx_ring.h"
#include "roce/cm/types.h"
#include "roce/wire/network.h"

namespace uroce::shared {

using rings::Slot;

inline constexpr rings::Name kDaemon{1};
/// The processes that have their addresses from a daemon, living or not.
inline constexpr rings::Name kNetworked{2};
/// On a UDP address: the processes that have a socket there.
inline constexpr rings::Name kUdpSockets{2, 1};

/// The list of the processes whose socket was last seen at this index of their group.
rings::Name name_of_udp_socket(uint32_t index);
rings::Name name_of_block(uint32_t index);
/// Held by the process that has an XRC domain on the file.
rings::Name name_of_xrc_file(uint64_t device, uint64_t inode);
rings::Name name_of_group(const IpAddress& group);

/// The addresses that a binding covers, as a range of those of one port.
rings::Range range_of_address(const IpAddress& address, bool family_only);
rings::Range range_of_port(cm::PortSpace space, uint16_t port, rings::Range addresses);
rings::Name name_of_listener(rings::Range range);
/// The list of the processes that listen on the port, at any address.
rings::Name name_of_listeners(cm::PortSpace space, uint16_t port);

/// Between a client and the daemon. Any bytes make a valid one, so it needs no parsing.
struct Note {
  enum class Kind : uint8_t {
    /// From the daemon: its status, or any of its answers, may have changed.
    news = 1,
    /// A client asks, and the daemon answers.
    next_hop,
    source,
    /// From a client.
    join,
    leave,
  };

  Kind kind{};
  wire::NextHop::State state{};
  MacAddress mac;
  IpAddress source;
  IpAddress destination;
  /// 0 is none.
  uint16_t vlan_id = 0;
  /// The route's, or 0.
  uint16_t mtu = 0;
  std::array<uint8_t, 4> unused{};

  static Note of(const rings::Note& bytes) { return std::bit_cast<Note>(bytes); }
  [[nodiscard]] rings::Note bytes() const { return std::bit_cast<rings::Note>(*this); }
};

/// Throws Error.
void write_status(const rings::DeviceFiles& files, const wire::NetworkStatus& status);
/// None if it is missing, damaged or being written. It has no MAC: each process keeps its own.
std::optional<wire::NetworkStatus> read_status(const rings::DeviceFiles& files);

}  // namespace uroce::shared
