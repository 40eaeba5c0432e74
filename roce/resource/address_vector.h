// Where packets go: the content of an address handle, or of a connected QP's path.
#pragma once

#include <infiniband/verbs.h>

#include "roce/wire/network.h"

namespace uroce::roce {

inline constexpr uint8_t kPortNumber = 1;

struct AddressVector {
  IpAddress destination;
  uint32_t flow_label : 20 = 0;
  uint32_t static_rate : 12 = IBV_RATE_MAX;
  uint8_t source_index = 0;
  uint8_t traffic_class = 0;
  uint8_t hop_limit = 0;
  uint8_t service_level = 0;

  /// Throws Error, naming the field that is wrong.
  static AddressVector from_verbs(const ibv_ah_attr& attr, const wire::NetworkStatus& network);
  [[nodiscard]] ibv_ah_attr to_verbs() const;

  /// The static rate; 0 if there is none.
  [[nodiscard]] uint32_t kilobits_per_second() const;

  bool operator==(const AddressVector&) const = default;
};

/// Unspecified if the slot is free or past the table's end.
IpAddress address_at(const wire::NetworkStatus& network, size_t index);
std::optional<uint8_t> index_of(const wire::NetworkStatus& network, const IpAddress& address);

/// The largest path MTU that the link carries.
ibv_mtu active_mtu(const wire::NetworkStatus& network);

constexpr uint32_t bytes_of(ibv_mtu mtu) { return 128U << mtu; }

}  // namespace uroce::roce
