#include "pmd/ethdev/packet_device.h"

#include <atomic>

#include "pmd/ethdev/dpdk.h"
#include "pmd/host/settings.h"
#include "pmd/kernel/packet_socket.h"
#include "roce/wire/error.h"

namespace uroce::pmd {
namespace {

constexpr uint32_t kRingFrameSize = 8192;
constexpr uint32_t kFramesPerBlock = 8;
constexpr uint32_t kDefaultFrames = 1024;
constexpr uint32_t kMostFrames = 32768;

std::atomic<uint32_t> devices_made;

}  // namespace

PacketDevice::PacketDevice(const Interface& interface, uint32_t frames)
    : name_(text("net_af_packet_uroce", devices_made++)) {
  if (interface.name.find_first_of(",=[]") != std::string::npos) {
    refuse(EINVAL, "DPDK cannot name interface ", in_quotes(interface.name), ": rename it");
  }
  if (frames > kMostFrames) {
    refuse(EINVAL, "an interface cannot have ", frames, " receive descriptors: give up to ",
           kMostFrames);
  }
  frames = RTE_ALIGN_CEIL(frames == 0 ? kDefaultFrames : frames, kFramesPerBlock);
  // Through the queueing discipline, tc and tcpdump see our frames as they do the kernel's own.
  const std::string arguments =
      text("iface=", interface.name, ",qdisc_bypass=0,framesz=", kRingFrameSize,
           ",blocksz=", kRingFrameSize * kFramesPerBlock, ",framecnt=", frames);
  const std::set<int> others = packet_sockets_on(interface.index);
  if (rte_eal_hotplug_add("vdev", name_.c_str(), arguments.c_str()) != 0 ||
      rte_eth_dev_get_port_by_name(name_.c_str(), &port_id_) != 0) {
    refuse(ENODEV, "cannot make an AF_PACKET port on ", interface.name,
           ": check that DPDK's net_af_packet driver is installed");
  }
  // The driver does not give out its socket.
  for (const int socket : packet_sockets_on(interface.index)) {
    if (!others.contains(socket)) tune_for_roce(socket, frames * kRingFrameSize);
  }
}

PacketDevice::~PacketDevice() { rte_eal_hotplug_remove("vdev", name_.c_str()); }

}  // namespace uroce::pmd
