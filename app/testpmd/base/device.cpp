#include "app/testpmd/base/device.h"

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <map>

#include "pmd/host/prefix.h"

namespace uroce::testpmd {
namespace {

constexpr uint8_t kPortNumber = 1;

ibv_context* open_port(const uroce_port_attr& port, uroce_device_attr attr) {
  attr.size = sizeof attr;
  return must(uroce_open_device(&port, &attr), "open the port");
}

ibv_context* open_system_device(const Provider& verbs, std::string_view name) {
  int count = 0;
  const Handle<ibv_device*, ibv_free_device_list> list(ibv_get_device_list(&count));
  Words names;
  for (ibv_device* device : std::span(list.get(), list ? count : 0)) {
    if (names.emplace_back(ibv_get_device_name(device)) != name) continue;
    return verbs.check(ibv_open_device(device), text("open ", quote(name)));
  }
  refuse(ENODEV, "there is no RDMA device ", quote(name), ": the system has ",
         names.empty() ? "none" : join(names, ", "));
}

Record system_counters(const ibv_device& device) {
  std::map<std::string, uint64_t> sorted;
  for (const char* folder : {"counters", "hw_counters"}) {
    std::error_code absent;
    const std::string path = text(device.ibdev_path, "/ports/", kPortNumber, "/", folder);
    for (const auto& file : std::filesystem::directory_iterator(path, absent)) {
      uint64_t count = 0;
      if (std::ifstream(file.path()) >> count) sorted[file.path().filename()] = count;
    }
  }
  sorted.erase("lifespan");
  Record record;
  for (const auto& [name, count] : sorted) record.add(name, count);
  return record;
}

}  // namespace

Device::Device(const app::PortOptions& port, uroce_device_attr attr)
    : context_(open_port(app::port_attr(port), attr), verbs.close_device) {}

Device::Device(std::string_view name)
    : verbs{.system = true}, context_(open_system_device(verbs, name), verbs.close_device) {}

Owned<ibv_pd> Device::allocate_pd() const {
  return {verbs.check(verbs.alloc_pd(context()), "allocate a protection domain"), verbs.dealloc_pd};
}

ibv_context* Device::uroce() const {
  if (!is_uroce()) refuse(EOPNOTSUPP, "this command needs a uroce port, not a --verbs-device");
  return context();
}

ibv_port_attr Device::query_port() const {
  ibv_port_attr attr{};
  verbs.check(verbs.query_port(context(), kPortNumber, &attr), "query the port");
  return attr;
}

ibv_device_attr Device::query_device() const {
  ibv_device_attr attr{};
  verbs.check(verbs.query_device(context(), &attr), "query the device");
  return attr;
}

uint32_t Device::choose_path_mtu(uint32_t wanted) const {
  const uint32_t largest = mtu_bytes(query_port().active_mtu);
  if (wanted > largest) {
    refuse(EMSGSIZE, "a path MTU of ", wanted, " does not fit this port's link, which allows ",
           largest, ": give --path-mtu ", largest, ", or raise the link's MTU (--mtu)");
  }
  return wanted == 0 ? largest : wanted;
}

uint8_t Device::most_reads_in_flight() const {
  const ibv_device_attr attr = query_device();
  return std::min({attr.max_qp_rd_atom, attr.max_qp_init_rd_atom, UINT8_MAX});
}

std::vector<ibv_gid_entry> Device::gids() const {
  std::vector<ibv_gid_entry> all(query_port().gid_tbl_len * query_device().phys_port_cnt);
  const ssize_t count = verbs.query_gid_table(context(), all.data(), all.size(), 0);
  verbs.check(count < 0 ? static_cast<int>(-count) : 0, "read the port's addresses");
  all.resize(count);
  std::erase_if(all, [](const ibv_gid_entry& entry) {
    return entry.port_num != kPortNumber || entry.gid_type != IBV_GID_TYPE_ROCE_V2;
  });
  return all;
}

ibv_gid_entry Device::source_for(const IpAddress& peer) const {
  std::vector<ibv_gid_entry> sources = gids();
  std::erase_if(sources, [&](const ibv_gid_entry& entry) {
    const IpAddress ours = address_of(entry.gid);
    return ours.is_v4() != peer.is_v4() || pmd::is_link_local(ours) != pmd::is_link_local(peer);
  });
  if (sources.empty()) {
    refuse(EADDRNOTAVAIL, "the port has no ", peer.is_v4() ? "IPv4" : "IPv6",
           " address from which to reach ", peer, ": give it one (--ip)");
  }
  // The longer the shared prefix, the smaller the XOR of the two addresses.
  return std::ranges::min(sources, {}, [&](const ibv_gid_entry& entry) {
    auto difference = peer.bytes;
    std::ranges::transform(difference, entry.gid.raw, difference.begin(), std::bit_xor<>());
    return difference;
  });
}

ibv_ah_attr Device::path_to(const IpAddress& peer) const {
  const auto source = static_cast<uint8_t>(source_for(peer).gid_index);
  return {.grh = {.dgid = gid_of(peer), .sgid_index = source, .hop_limit = 64},
          .is_global = 1,
          .port_num = kPortNumber};
}

Record Device::counters() const {
  if (!is_uroce()) return system_counters(*context_->device);
  std::vector<uroce_counter> all(std::max(uroce_query_counters(context(), nullptr, 0), 0));
  must(uroce_query_counters(context(), all.data(), all.size()) < 0 ? -1 : 0, "read the counters");
  Record record;
  for (const uroce_counter& counter : all) record.add(counter.name, counter.value);
  return record;
}

}  // namespace uroce::testpmd
