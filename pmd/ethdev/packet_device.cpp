#include "pmd/ethdev/packet_device.h"

#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <numeric>

#include "pmd/ethdev/dpdk.h"
#include "pmd/host/settings.h"
#include "pmd/kernel/packet_socket.h"
#include "roce/base/error.h"
#include "roce/wire/link.h"

namespace uroce::pmd {
namespace {

constexpr uint32_t kRingFrameSize = 4608;
constexpr uint32_t kDefaultFrames = 1024;
constexpr uint32_t kMostFrames = 32768;

std::atomic<uint32_t> devices_made;

// A block is whole pages, and the driver expects no gap at its end.
uint32_t block_size() { return std::lcm<uint32_t, uint32_t>(kRingFrameSize, getpagesize()); }

size_t size_of_both_rings(uint32_t frames) { return size_t{2} * frames * kRingFrameSize; }

// The driver locks its rings in memory, which RLIMIT_MEMLOCK may not allow.
bool may_lock(size_t size) {
  void* trial = mmap(nullptr, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_LOCKED, -1, 0);
  return trial != MAP_FAILED && munmap(trial, size) == 0;
}

uint32_t choose_frames(uint32_t asked) {
  if (asked > kMostFrames) {
    refuse(EINVAL, "an interface cannot have ", asked, " receive descriptors: give up to ",
           kMostFrames);
  }
  const uint32_t per_block = block_size() / kRingFrameSize;
  auto frames = RTE_ALIGN_CEIL(asked == 0 ? kDefaultFrames : asked, per_block);
  for (; !may_lock(size_of_both_rings(frames)); frames /= 2) {
    if (asked == 0 && frames > std::max<uint32_t>(per_block, 2 * wire::kBurstSize)) continue;
    refuse(ENOMEM, "the rings of an interface need ", size_of_both_rings(frames) / 1024,
           " KiB of locked memory: raise `ulimit -l`");
  }
  return frames;
}

}  // namespace

PacketDevice::PacketDevice(const Interface& interface, uint32_t frames)
    : name_(text("net_af_packet_uroce", devices_made++)) {
  if (interface.name.find_first_of(",=[]") != std::string::npos) {
    refuse(EINVAL, "DPDK cannot name interface ", in_quotes(interface.name), ": rename it");
  }
  frames = choose_frames(frames);
  // Through the queueing discipline, tc and tcpdump see our frames as they do the kernel's own.
  const std::string arguments =
      text("iface=", interface.name, ",qdisc_bypass=0,framesz=", kRingFrameSize,
           ",blocksz=", block_size(), ",framecnt=", frames);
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
