// The port's state, and its GID and P_Key tables.
#include <uroce/verbs.h>

#include "lib/device/context.h"
#include "lib/verbs/operations.h"

namespace uroce::lib {
namespace {

/// Verbs can give a speed only as InfiniBand's lanes times a lane's rate.
struct Speed {
  uint32_t megabits;
  uint8_t width;
  uint8_t speed;
};

constexpr auto kSpeeds = std::to_array<Speed>({
    {2'500, 1, 1},
    {10'000, 1, 4},
    {20'000, 2, 2},
    {25'000, 1, 32},
    {40'000, 2, 4},
    {50'000, 1, 64},
    {100'000, 2, 32},
    {200'000, 2, 64},
    {UINT32_MAX, 2, 128},
});

void check_port(uint32_t number) {
  if (number != roce::kPortNumber) refuse(EINVAL, "port_num must be 1");
}

void check_index(int64_t index, size_t size) {
  if (index < 0 || std::cmp_greater_equal(index, size))
    refuse(EINVAL, "index must be below ", size);
}

ibv_port_attr port_attributes(Device& device) {
  constexpr uint8_t kDisabled = 3;
  constexpr uint8_t kLinkUp = 5;
  const wire::NetworkStatus& status = device.engine().status();
  const Speed& lanes =
      *std::ranges::lower_bound(kSpeeds, status.megabits_per_second, {}, &Speed::megabits);
  const roce::PortCounters counters = device.counters();
  const auto count = [&](roce::Counter counter) {
    return static_cast<uint32_t>(counters.events[static_cast<size_t>(counter)]);
  };
  return {
      .state = status.link_up ? IBV_PORT_ACTIVE : IBV_PORT_DOWN,
      .max_mtu = IBV_MTU_4096,
      .active_mtu = roce::active_mtu(status),
      .gid_tbl_len = wire::kMaxAddresses,
      .port_cap_flags = IBV_PORT_CM_SUP | IBV_PORT_IP_BASED_GIDS,
      .max_msg_sz = wire::kMaxMessageSize,
      .bad_pkey_cntr = count(roce::Counter::rx_pkey_violations),
      .qkey_viol_cntr = count(roce::Counter::rx_qkey_violations),
      .pkey_tbl_len = roce::Resources::kPkeyCount,
      .max_vl_num = 1,
      .active_width = lanes.width,
      .active_speed = lanes.speed,
      .phys_state = status.link_up ? kLinkUp : kDisabled,
      .link_layer = IBV_LINK_LAYER_ETHERNET,
      .flags = IBV_QPF_GRH_REQUIRED,
  };
}

int query_port(ibv_context* context, uint8_t number, ibv_port_attr* attr, size_t size) {
  // A port learns of its link only when polled, and programs spin here until it is up.
  if (Device& device = Device::of(context); !device.has(UROCE_DEVICE_DEDICATED_POLLING)) {
    device.step();
  }
  return control(context, [&](Device& device) {
    check_port(number);
    copy_fitted(attr, size, port_attributes(device));
  });
}

std::optional<ibv_gid_entry> gid_entry(const wire::NetworkStatus& status, uint32_t index) {
  const IpAddress address = roce::address_at(status, index);
  if (address.is_unspecified()) return std::nullopt;
  return ibv_gid_entry{std::bit_cast<ibv_gid>(address), index, roce::kPortNumber,
                       IBV_GID_TYPE_ROCE_V2, status.interface_index};
}

}  // namespace

void offer_port_queries(verbs_context& context) { context.query_port = query_port; }

}  // namespace uroce::lib

using namespace uroce;
using namespace uroce::lib;

int uroce_query_gid(ibv_context* context, uint8_t port_num, int index, ibv_gid* gid) {
  const int error = control(context, [&](Device& device) {
    check_port(port_num);
    check_index(index, wire::kMaxAddresses);
    *gid = std::bit_cast<ibv_gid>(roce::address_at(device.engine().status(), index));
  });
  return error == 0 ? 0 : -1;
}

int uroce_query_gid_ex(ibv_context* context, uint32_t port_num, uint32_t gid_index,
                       ibv_gid_entry* entry, uint32_t flags) {
  std::optional<ibv_gid_entry> found;
  const int error = control(context, [&](Device& device) {
    if (flags != 0) refuse(EINVAL, "flags must be 0");
    check_port(port_num);
    check_index(gid_index, wire::kMaxAddresses);
    found = gid_entry(device.engine().status(), gid_index);
  });
  if (error != 0) return error;
  // Not logged: programs walk the whole table.
  if (!found) return note_error(ENODATA, "that index of the GID table is not in use");
  *entry = *found;
  return 0;
}

ssize_t uroce_query_gid_table(ibv_context* context, ibv_gid_entry* entries, size_t max_entries,
                              uint32_t flags) {
  size_t count = 0;
  const int error = control(context, [&](Device& device) {
    if (flags != 0) refuse(EINVAL, "flags must be 0");
    for (uint32_t index = 0; index < wire::kMaxAddresses; ++index) {
      const std::optional<ibv_gid_entry> entry = gid_entry(device.engine().status(), index);
      if (!entry) continue;
      if (count == max_entries) refuse(EINVAL, "max_entries is too small for the GID table");
      entries[count++] = *entry;
    }
  });
  return error == 0 ? static_cast<ssize_t>(count) : -error;
}

int uroce_query_pkey(ibv_context* context, uint8_t port_num, int index, __be16* pkey) {
  const int error = control(context, [&](Device& device) {
    check_port(port_num);
    check_index(index, roce::Resources::kPkeyCount);
    *pkey = htobe16(device.resources().pkeys[index]);
  });
  return error == 0 ? 0 : -1;
}

int uroce_get_pkey_index(ibv_context* context, uint8_t port_num, __be16 pkey) {
  int index = -1;
  control(context, [&](Device& device) {
    check_port(port_num);
    const auto& table = device.resources().pkeys;
    const auto* found = std::ranges::find(table, be16toh(pkey));
    if (found == table.end()) refuse(ENOENT, "the port has no P_Key ", be16toh(pkey));
    index = static_cast<int>(found - table.begin());
  });
  return index;
}

int uroce_set_pkey(ibv_context* context, unsigned int index, uint16_t pkey) {
  return control(context, [&](Device& device) {
    check_index(index, roce::Resources::kPkeyCount);
    if (std::exchange(device.resources().pkeys[index], pkey) != pkey) {
      roce::Resources& resources = device.resources();
      resources.qps.for_each([&](roce::Qp& qp) { qp.apply_attributes(resources.pkeys); });
      device.port_event(IBV_EVENT_PKEY_CHANGE);
    }
  });
}
