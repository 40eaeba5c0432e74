#include "roce/resource/address_vector.h"

#include <algorithm>

#include "roce/base/error.h"
#include "roce/wire/headers.h"

namespace uroce::roce {
namespace {

/// By enum ibv_rate. Code 1 is reserved.
constexpr auto kStaticMegabits = std::to_array<uint32_t>(
    {0,       0,       2'500,  10'000,  30'000,  5'000,   20'000,   40'000,  60'000,
     80'000,  120'000, 14'000, 56'000,  112'000, 168'000, 25'000,   100'000, 200'000,
     300'000, 28'000,  50'000, 400'000, 600'000, 800'000, 1'200'000});

}  // namespace

AddressVector AddressVector::from_verbs(const ibv_ah_attr& attr,
                                        const wire::NetworkStatus& network) {
  if (attr.port_num != kPortNumber) refuse(EINVAL, "ah_attr.port_num must be 1");
  if (attr.is_global == 0) {
    refuse(EINVAL, "ah_attr.is_global must be set, with a GID: RoCE has no LIDs");
  }
  if (attr.sl > 15) refuse(EINVAL, "ah_attr.sl is ", attr.sl, ", over 15");
  if (attr.static_rate == 1 || attr.static_rate >= kStaticMegabits.size()) {
    refuse(EINVAL, "ah_attr.static_rate ", attr.static_rate, " is not a value of enum ibv_rate");
  }
  const IpAddress source = address_at(network, attr.grh.sgid_index);
  const auto destination = load<IpAddress>(attr.grh.dgid.raw);
  if (source.is_unspecified()) {
    refuse(EINVAL, "grh.sgid_index ", attr.grh.sgid_index,
           " is not the index of a GID of the port");
  }
  if (destination.is_unspecified()) refuse(EINVAL, "grh.dgid is empty");
  if (source.is_v4() != destination.is_v4()) {
    refuse(EINVAL, "grh.dgid ", destination, " and the GID at grh.sgid_index, ", source,
           ", are of different IP versions");
  }
  return {.destination = destination,
          .flow_label = attr.grh.flow_label & 0xFFFFF,
          .static_rate = attr.static_rate,
          .source_index = attr.grh.sgid_index,
          .traffic_class = attr.grh.traffic_class,
          .hop_limit = attr.grh.hop_limit,
          .service_level = attr.sl};
}

ibv_ah_attr AddressVector::to_verbs() const {
  if (destination.is_unspecified()) return {};
  return {.grh = {.dgid = std::bit_cast<ibv_gid>(destination),
                  .flow_label = flow_label,
                  .sgid_index = source_index,
                  .hop_limit = hop_limit,
                  .traffic_class = traffic_class},
          .sl = service_level,
          .static_rate = static_cast<uint8_t>(static_rate),
          .is_global = 1,
          .port_num = kPortNumber};
}

uint32_t AddressVector::kilobits_per_second() const { return kStaticMegabits[static_rate] * 1000; }

IpAddress address_at(const wire::NetworkStatus& network, size_t index) {
  return index < network.addresses.size() ? network.addresses[index] : IpAddress{};
}

std::optional<uint8_t> index_of(const wire::NetworkStatus& network, const IpAddress& address) {
  const auto found = std::ranges::find(network.addresses, address);
  if (found == network.addresses.end() || address.is_unspecified()) return std::nullopt;
  return static_cast<uint8_t>(found - network.addresses.begin());
}

ibv_mtu active_mtu(const wire::NetworkStatus& network) {
  for (const ibv_mtu mtu : {IBV_MTU_4096, IBV_MTU_2048, IBV_MTU_1024, IBV_MTU_512}) {
    if (bytes_of(mtu) + wire::kMtuOverhead <= network.mtu) return mtu;
  }
  return IBV_MTU_256;
}

}  // namespace uroce::roce
