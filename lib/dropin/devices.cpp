// Finding, opening and querying the device, where liburoce has no such function to wrap.
#include <uroce/verbs.h>

#include <algorithm>

#include "lib/device/context.h"
#include "lib/dropin/own_thread.h"
#include "lib/dropin/process.h"
#include "lib/dropin/verb.h"
#include "roce/resource/memory.h"

namespace uroce::dropin {
namespace {

__be64 node_guid() {
  ibv_device_attr attr{};
  lib::errno_of([&] { uroce_query_device(look_at_device().get(), &attr); });
  return attr.node_guid;
}

/// The exported verb fills in the struct as it was before it grew.
int query_short_port(ibv_context* context, uint8_t port, void* attr) {
  return verbs_get_ctx(context)->query_port(context, port, static_cast<ibv_port_attr*>(attr),
                                            offsetof(ibv_port_attr, port_cap_flags2));
}

int query_speed(ibv_context* context, uint32_t port, uint64_t* hundreds_of_megabits) {
  return lib::control(context, [&](lib::Device& device) {
    if (port != roce::kPortNumber) refuse(EINVAL, "port_num must be 1");
    *hundreds_of_megabits = device.engine().status().megabits_per_second / 100;
  });
}

int check_entry_size(size_t size) {
  if (size == sizeof(ibv_gid_entry)) return 0;
  return lib::report_error(EINVAL, "the program's struct ibv_gid_entry has an unknown size");
}

int query_entry(ibv_context* context, uint32_t port, uint32_t index, ibv_gid_entry* entry,
                uint32_t flags, size_t size) {
  const int error = check_entry_size(size);
  return error != 0 ? error : uroce_query_gid_ex(context, port, index, entry, flags);
}

ssize_t query_table(ibv_context* context, ibv_gid_entry* entries, size_t capacity, uint32_t flags,
                    size_t size) {
  const int error = check_entry_size(size);
  return error != 0 ? -error : uroce_query_gid_table(context, entries, capacity, flags);
}

/// In the numbers of sysfs, where a free slot reads as RoCE v1.
int query_type(ibv_context* context, uint8_t port, unsigned index, int* type) {
  ibv_gid_entry entry;
  const int error = uroce_query_gid_ex(context, port, index, &entry, 0);
  if (error != 0 && error != ENODATA) return -1;
  *type = error == 0 ? 1 : 0;
  return 0;
}

/// The flags and capabilities came after rdma-core 44.
int data_in_order(int operation, uint32_t flags) {
  constexpr uint32_t kReturnCapabilities = 1 << 0;
  constexpr uint32_t kDeviceOnly = 1 << 1;
  constexpr int kWholeMessage = 1 << 0;
  constexpr int kAligned128Bytes = 1 << 1;
  constexpr std::array kPlacing = {IBV_WR_RDMA_WRITE,    IBV_WR_RDMA_WRITE_WITH_IMM,
                                   IBV_WR_RDMA_READ,     IBV_WR_SEND,
                                   IBV_WR_SEND_WITH_IMM, IBV_WR_SEND_WITH_INV};
  const bool is_known = std::ranges::find(kPlacing, operation) != kPlacing.end() &&
                        (flags & ~(kReturnCapabilities | kDeviceOnly)) == 0;
  if (!is_known || !roce::memory::kPlacesInOrder) return 0;
  return (flags & kReturnCapabilities) != 0 ? kWholeMessage | kAligned128Bytes : 1;
}

/// Blocks, as the system's does, until the neighbour answers or is given up.
int resolve_link_address(ibv_context* context, const ibv_ah_attr* attr, uint8_t* mac,
                         uint16_t* vlan_id) {
  constexpr uint16_t kNoVlan = 0xFFFF;
  return -lib::errno_of([&] {
    lib::Device& device = lib::Device::of(context);
    wire::NextHop hop{.state = wire::NextHop::State::pending};
    for (; hop.state == wire::NextHop::State::pending; nap(std::chrono::milliseconds(1))) {
      const auto owner = device.lock();
      const wire::NetworkStatus& status = device.engine().status();
      const auto vector = roce::AddressVector::from_verbs(*attr, status);
      hop = device.port().network().next_hop(roce::address_at(status, vector.source_index),
                                             vector.destination, device.now());
    }
    if (hop.state != wire::NextHop::State::resolved)
      refuse(EHOSTUNREACH, "that GID is unreachable");
    std::memcpy(mac, &hop.mac, sizeof hop.mac);
    if (vlan_id != nullptr) *vlan_id = hop.vlan_id.value_or(kNoVlan);
  });
}

}  // namespace
}  // namespace uroce::dropin

using namespace uroce::dropin;

// From calloc, as some programs release the list with free().
UROCE_STAND_IN(ibv_device**, ibv_get_device_list, int* count) {
  if (sees_the_real_system()) return UROCE_HIDDEN(ibv_get_device_list)(count);
  auto** list = static_cast<ibv_device**>(std::calloc(2, sizeof(ibv_device*)));
  if (list != nullptr) list[0] = &listing.verbs;
  if (count != nullptr) *count = list != nullptr ? 1 : 0;
  return list;
}

UROCE_STAND_IN(void, ibv_free_device_list, ibv_device** list) {
  if (list == nullptr || is_ours(list[0])) return std::free(static_cast<void*>(list));
  UROCE_HIDDEN(ibv_free_device_list)(list);
}

// Nothing is pinned, so a fork takes no page away from the device.
UROCE_STAND_IN(int, ibv_fork_init) {
  return sees_the_real_system() ? UROCE_HIDDEN(ibv_fork_init)() : 0;
}

UROCE_STAND_IN(ibv_fork_status, ibv_is_fork_initialized) {
  return sees_the_real_system() ? UROCE_HIDDEN(ibv_is_fork_initialized)() : IBV_FORK_UNNEEDED;
}

// clang-format off
UROCE_VERB(const char*, ibv_get_device_name, (ibv_device* device), (device), device->name)
UROCE_VERB(__be64, ibv_get_device_guid, (ibv_device* device), (device), node_guid())
// The kernel does not know the device, so there is no index to ask netlink about.
UROCE_VERB(int, ibv_get_device_index, (ibv_device* device), (device), -1)
UROCE_VERB(ibv_context*, ibv_open_device, (ibv_device* device), (device),
           uroce::lib::null_on_error(open_context))
UROCE_VERB(int, ibv_close_device, (ibv_context* context), (context), close_context(context))

UROCE_VERB(int, ibv_query_port, (ibv_context* context, uint8_t port, void* attr),
           (context, port, attr), query_short_port(context, port, attr))
UROCE_VERB(int, ibv_query_port_speed, (ibv_context* context, uint32_t port, uint64_t* speed),
           (context, port, speed), query_speed(context, port, speed))
UROCE_VERB(int, _ibv_query_gid_ex,
           (ibv_context* context, uint32_t port, uint32_t index, ibv_gid_entry* entry,
            uint32_t flags, size_t size),
           (context, port, index, entry, flags, size),
           query_entry(context, port, index, entry, flags, size))
UROCE_VERB(ssize_t, _ibv_query_gid_table,
           (ibv_context* context, ibv_gid_entry* entries, size_t room, uint32_t flags, size_t size),
           (context, entries, room, flags, size), query_table(context, entries, room, flags, size))
UROCE_VERB(int, ibv_query_gid_type, (ibv_context* context, uint8_t port, unsigned index, int* type),
           (context, port, index, type), query_type(context, port, index, type))
UROCE_VERB(int, ibv_resolve_eth_l2_from_gid,
           (ibv_context* context, ibv_ah_attr* attr, uint8_t* mac, uint16_t* vlan_id),
           (context, attr, mac, vlan_id), resolve_link_address(context, attr, mac, vlan_id))

UROCE_VERB(int, ibv_query_qp_data_in_order, (ibv_qp* qp, int operation, uint32_t flags),
           (qp, operation, flags), data_in_order(operation, flags))
// clang-format on
