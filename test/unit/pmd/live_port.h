// Real ethdev ports for tests, under an EAL that needs no root, huge pages or PCI device.
#pragma once

#include <functional>

#include "pmd/ethdev/ethdev_port.h"
#include "test/unit/pmd/frames.h"

struct rte_ring;

namespace uroce::pmd {

using namespace std::chrono_literals;
using Hop = wire::NextHop::State;

void start_eal();

/// Probes a virtual device, and removes it in the end.
class VirtualDevice {
 public:
  VirtualDevice(std::string name, const std::string& arguments);
  VirtualDevice(const VirtualDevice&) = delete;
  VirtualDevice& operator=(const VirtualDevice&) = delete;
  ~VirtualDevice();

  [[nodiscard]] uint16_t id() const;

 private:
  std::string name_;
};

/// Two ring ports, back to back.
struct Cable {
  explicit Cable(unsigned slots = 1024);
  Cable(const Cable&) = delete;
  Cable& operator=(const Cable&) = delete;
  ~Cable();

  /// Each is what the port of the same index receives from.
  std::array<rte_ring*, 2> rings{};
  std::array<uint16_t, 2> ids{};
};

struct LivePort {
  explicit LivePort(std::unique_ptr<EthdevPort> opened);
  LivePort(const EthdevOptions& options, std::string_view addresses, const std::string& tap = "");

  void poll();
  /// Polls until the port lets a thread sleep.
  Rest rest();
  size_t send(const Frames& frames);
  [[nodiscard]] uint64_t counter(std::string_view name) const;
  [[nodiscard]] const wire::NetworkStatus& status() const { return port->network().status(); }
  /// With the address at this GID index.
  [[nodiscard]] End end(size_t gid = 1) const;
  wire::NextHop hop_to(const std::string& destination, size_t gid = 1);

  std::unique_ptr<EthdevPort> port;
  /// Added to the port's clock, so that a test need not wait.
  Duration skipped{};
  Frames delivered;
};

/// Polls the ports until `done`, or fails after 20 s.
void poll_until(const std::vector<LivePort*>& ports, const std::function<bool()>& done,
                int line = __builtin_LINE(), const char* file = __builtin_FILE());

/// Each finds the other, and sends it frames of every size class, which must arrive unchanged.
void check_traffic(LivePort& a, LivePort& b, size_t gid = 1);

}  // namespace uroce::pmd
