// One process's part in the SO_REUSEPORT group through which a device's processes share port 4791.
//
// A BPF program steers each datagram to the socket of the process that owns its QP. The program
// names sockets by their index in the group, which the kernel does not tell, and changes: when a
// socket closes, the last takes its place. So a process that attaches a program also sends a probe
// to each index. The receiver of a probe learns its own index, and publishes it in the registry.
//
// All of this is only for speed. A process passes on the packets that reach it by mistake.
#pragma once

#include "pmd/shared/member.h"
#include "pmd/udp/steering_program.h"
#include "pmd/udp/udp_port.h"

namespace uroce::udp {

class SocketGroup {
 public:
  /// Opens the port, with a socket in the device's group. Throws Error.
  SocketGroup(shared::Member& member, const Options& options);

  UdpPort& port() { return port_; }
  /// The processes that have a socket. Throws std::bad_alloc.
  [[nodiscard]] std::vector<rings::Slot> members() const;

  /// Attaches a program that is up to date, and that steers the packets for QP1 to this process.
  void update(Time now) noexcept;
  /// Asks for an update(), which comes no sooner than `interval` after the last.
  void request_update(Duration interval) { due_ = std::min(due_, updated_ + interval); }
  [[nodiscard]] Time deadline() const { return due_; }

 private:
  static constexpr uint32_t kUnknown = UINT32_MAX;

  bool take_probe(Bytes datagram) noexcept;
  void publish_index(uint32_t index);
  [[nodiscard]] std::vector<BlockRoute> find_routes(size_t sockets) const;
  void send_probes(size_t sockets);

  shared::Member& member_;
  UdpPort port_;
  uint32_t index_ = kUnknown;
  Time updated_{};
  Time due_ = kNever;
};

}  // namespace uroce::udp
