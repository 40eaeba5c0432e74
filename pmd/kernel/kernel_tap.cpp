#include "pmd/kernel/kernel_tap.h"

#include <fcntl.h>
#include <linux/if_tun.h>
#include <net/if.h>
#include <sys/ioctl.h>
#include <sys/uio.h>

#include "roce/base/error.h"

namespace uroce::pmd {
namespace {

Descriptor create_tap(const std::string& name) {
  const auto is_plain = [](char c) {
    return c > ' ' && c <= '~' && c != '/' && c != ':' && c != '%';
  };
  if (name.size() >= IFNAMSIZ || !std::ranges::all_of(name, is_plain)) {
    refuse(EINVAL, in_quotes(name),
           " is not a valid name for a tap: give up to 15 letters and digits");
  }
  ifreq request{};
  name.copy(request.ifr_name, name.size());
  request.ifr_flags = static_cast<int16_t>(IFF_TAP | IFF_NO_PI | IFF_TUN_EXCL);
  Descriptor device(open("/dev/net/tun", O_RDWR | O_NONBLOCK | O_CLOEXEC));
  if (device.is_open() && ioctl(device.get(), TUNSETIFF, &request) == 0) return device;
  const int code = errno;
  if (code == EBUSY)
    refuse(EEXIST, "there is an interface ", name, " already: give the tap another name");
  refuse(code, "cannot make tap ", name, ": ", describe_errno(code),
         "; that takes /dev/net/tun and CAP_NET_ADMIN");
}

}  // namespace

KernelTap::KernelTap(const std::string& name, const Adapter& adapter, const HostSettings& settings)
    : device_(create_tap(name)),
      index_(find_ethernet_interface(name).index),
      buffer_(frame_size_for(adapter.mtu())) {
  netlink_.bring_up({.index = index_, .name = name, .mtu = adapter.mtu(), .mac = adapter.mac()});
  for (const Prefix& prefix : settings.addresses) netlink_.add_address(index_, prefix);
  for (const IpAddress& gateway : settings.gateways) netlink_.add_default_route(index_, gateway);
}

bool KernelTap::write(const Frame& frame) {
  wire::Ethernet header = frame.header;
  const std::array<iovec, 2> parts = {
      {{&header, sizeof header},
       {const_cast<uint8_t*>(frame.payload.data()), frame.payload.size()}}};
  return writev(device_.get(), parts.data(), parts.size()) > 0;
}

// A frame that is cut short here exceeds the MTU, and is dropped for that.
std::optional<Frame> KernelTap::read() {
  const ssize_t size = ::read(device_.get(), buffer_.data(), buffer_.size());
  if (std::cmp_less(size, sizeof(wire::Ethernet))) return std::nullopt;
  return Frame{load<wire::Ethernet>(buffer_.data()),
               Bytes(buffer_).first(size).subspan(sizeof(wire::Ethernet))};
}

}  // namespace uroce::pmd
