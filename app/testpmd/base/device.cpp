#include "app/testpmd/base/device.h"

#include <algorithm>

#include "roce/base/error.h"

namespace uroce::testpmd {
namespace {

ibv_context* open_device(const app::PortOptions& options, uroce_device_attr attr) {
  const uroce_port_attr port = app::port_attr(options);
  attr.size = sizeof attr;
  return must(uroce_open_device(&port, &attr), "open the port");
}

}  // namespace

Device::Device(const app::PortOptions& port, const uroce_device_attr& attr)
    : context_(open_device(port, attr)),
      pd_(must(uroce_alloc_pd(context()), "allocate a protection domain")) {}

bool Device::link_is_up() const { return query_port().state == IBV_PORT_ACTIVE; }

void Device::require_link() const {
  if (!link_is_up()) refuse(ENETDOWN, kLinkIsDown);
}

uint32_t Device::largest_path_mtu() const { return mtu_bytes(query_port().active_mtu); }

uint32_t Device::choose_path_mtu(uint32_t wanted) const {
  const uint32_t largest = largest_path_mtu();
  if (wanted > largest) {
    refuse(EMSGSIZE, "a path MTU of ", wanted, " does not fit this port's link, which allows ",
           largest, ": give --path-mtu ", largest, ", or raise the link's MTU (--mtu)");
  }
  return wanted == 0 ? largest : wanted;
}

uint8_t Device::most_reads_in_flight() const {
  ibv_device_attr attr{};
  must(uroce_query_device(context(), &attr), "query the device");
  return std::min({attr.max_qp_rd_atom, attr.max_qp_init_rd_atom, UINT8_MAX});
}

std::vector<Address> Device::addresses() const {
  std::vector<Address> all;
  for (const ibv_gid_entry& entry : gids()) all.emplace_back(entry.gid);
  return all;
}

ibv_ah_attr path_from(std::vector<ibv_gid_entry> sources, const Address& peer) {
  std::erase_if(sources, [&](const ibv_gid_entry& entry) {
    const Address ours(entry.gid);
    return ours.is_ipv4() != peer.is_ipv4() || ours.is_link_local() != peer.is_link_local();
  });
  if (sources.empty()) {
    refuse(EADDRNOTAVAIL, "the port has no ", peer.is_ipv4() ? "IPv4" : "IPv6",
           " address from which to reach ", peer.str(), ": give it one (--ip)");
  }
  const ibv_gid_entry source = std::ranges::max(sources, {}, [&](const ibv_gid_entry& entry) {
    return peer.shared_bits(Address(entry.gid));
  });
  return {.grh = {.dgid = peer.gid(),
                  .sgid_index = static_cast<uint8_t>(source.gid_index),
                  .hop_limit = 64},
          .is_global = 1,
          .port_num = 1};
}

void Device::impair(const Faults& faults, uint64_t seed) const {
  const uroce_impairment impairment{.size = sizeof(uroce_impairment),
                                    .seed = seed,
                                    .loss = faults.loss,
                                    .duplication = faults.duplication,
                                    .reordering = faults.reordering,
                                    .corruption = faults.corruption};
  must(uroce_set_impairment(context(), faults == Faults{} ? nullptr : &impairment),
       "impair the port");
}

std::vector<uroce_counter> Device::all_counters() const {
  const int count = uroce_query_counters(context(), nullptr, 0);
  std::vector<uroce_counter> all(std::max(count, 0));
  if (count < 0 || uroce_query_counters(context(), all.data(), all.size()) < 0) {
    fail_to("read the counters");
  }
  return all;
}

std::vector<uroce_counter> Device::counters() const {
  std::vector<uroce_counter> all = all_counters();
  std::erase_if(all, [](const uroce_counter& counter) { return counter.value == 0; });
  return all;
}

ibv_port_attr Device::query_port() const {
  ibv_port_attr attr{};
  must(uroce_query_port(context(), 1, &attr), "query the port");
  return attr;
}

std::vector<ibv_gid_entry> Device::gids() const {
  std::vector<ibv_gid_entry> entries(query_port().gid_tbl_len);
  const ssize_t count = uroce_query_gid_table(context(), entries.data(), entries.size(), 0);
  if (count < 0) fail_to("read the port's addresses");
  entries.resize(count);
  return entries;
}

}  // namespace uroce::testpmd
