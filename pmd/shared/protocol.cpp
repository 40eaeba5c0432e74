#include "pmd/shared/protocol.h"

#include "roce/base/random.h"

namespace uroce::shared {
namespace {

enum Kind : uint8_t { kBlock = 3, kGroup, kListener, kListeners, kXrcFile, kUdpSocket };

/// A CM port's lock range has this many bytes for IPv4 addresses, and then as many for IPv6.
constexpr uint64_t kFamilySize = uint64_t{1} << 32;

uint64_t mixed(uint64_t first, uint64_t second) {
  return Random(Random(first).next() ^ second).next();
}

uint64_t hash_of(const IpAddress& address) {
  return mixed(load<uint64_t>(address.bytes.data()), load<uint64_t>(&address.bytes[8]));
}

/// The port spaces differ in their low byte.
uint64_t number_of(cm::PortSpace space, uint16_t port) {
  return uint64_t{static_cast<uint8_t>(space)} << 16 | port;
}

struct StatusFile {
  uint32_t version = rings::kVersion;
  uint32_t link_up = 0;
  uint32_t mtu = 0;
  uint32_t megabits_per_second = 0;
  uint32_t interface_index = 0;
  uint32_t address_count = 0;
  uint32_t receive_buffer = 0;
  uint32_t unused = 0;
  std::array<IpAddress, wire::kMaxAddresses> addresses;
  /// A read may overlap a write.
  uint64_t checksum = 0;

  [[nodiscard]] uint64_t sum() const {
    uint64_t sum = 0;
    for (size_t at = 0; at < offsetof(StatusFile, checksum); at += sizeof sum) {
      sum = mixed(sum, load<uint64_t>(&rings::bytes_of(*this)[at]));
    }
    return sum;
  }
};

}  // namespace

rings::Name name_of_udp_socket(uint32_t index) { return {kUdpSocket, index}; }

rings::Name name_of_block(uint32_t index) { return {kBlock, index}; }

rings::Name name_of_xrc_file(uint64_t device, uint64_t inode) {
  return {kXrcFile, mixed(device, inode)};
}

rings::Name name_of_group(const IpAddress& group) { return {kGroup, hash_of(group)}; }

rings::Range range_of_address(const IpAddress& address, bool family_only) {
  const uint64_t family = address.is_v4() ? 0 : kFamilySize;
  if (!address.is_unspecified()) {
    return {family + (address.is_v4() ? load<uint32_t>(&address.bytes[12])
                                      : hash_of(address) % kFamilySize)};
  }
  return family_only ? rings::Range{family, kFamilySize} : rings::Range{0, 2 * kFamilySize};
}

rings::Range range_of_port(cm::PortSpace space, uint16_t port, rings::Range addresses) {
  return {number_of(space, port) * 2 * kFamilySize + addresses.start, addresses.size};
}

rings::Name name_of_listener(rings::Range range) {
  return {kListener, mixed(range.start, range.size)};
}

rings::Name name_of_listeners(cm::PortSpace space, uint16_t port) {
  return {kListeners, number_of(space, port)};
}

void write_status(const rings::DeviceFiles& files, const wire::NetworkStatus& status) {
  StatusFile content{.link_up = status.link_up ? 1U : 0U,
                     .mtu = status.mtu,
                     .megabits_per_second = status.megabits_per_second,
                     .interface_index = status.interface_index,
                     .address_count = static_cast<uint32_t>(status.addresses.size()),
                     .receive_buffer = status.receive_buffer};
  std::ranges::copy(status.addresses, content.addresses.begin());
  content.checksum = content.sum();
  static_assert(sizeof content <= rings::DeviceFiles::kPasswordsOffset);
  // A short write sets no errno.
  errno = ENOSPC;
  if (pwrite(files.registry.get(), &content, sizeof content, 0) != sizeof content) {
    refuse_with_errno("cannot write the port's status to the runtime directory");
  }
}

std::optional<wire::NetworkStatus> read_status(const rings::DeviceFiles& files) {
  // The least that IPv4 allows.
  constexpr uint32_t kSmallestMtu = 68;
  StatusFile content;
  if (pread(files.registry.get(), &content, sizeof content, 0) != sizeof content ||
      content.checksum != content.sum() || content.version != rings::kVersion ||
      content.mtu < kSmallestMtu || content.mtu > UINT16_MAX ||
      content.address_count - 1 >= wire::kMaxAddresses) {
    return {};
  }
  const auto addresses = std::span(content.addresses).first(content.address_count);
  return wire::NetworkStatus{.link_up = content.link_up != 0,
                             .mtu = content.mtu,
                             .megabits_per_second = content.megabits_per_second,
                             .interface_index = content.interface_index,
                             .addresses{addresses.begin(), addresses.end()},
                             .receive_buffer = content.receive_buffer};
}

}  // namespace uroce::shared
