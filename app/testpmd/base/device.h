#pragma once

#include "app/common/port_options.h"
#include "app/testpmd/base/address.h"
#include "app/testpmd/base/record.h"
#include "app/testpmd/base/verbs.h"

namespace uroce::testpmd {

inline constexpr std::string_view kLinkIsDown =
    "the link is down: check the cable, and that the port at its other end is running";

/// An open port with one protection domain. Functions here throw Error.
class Device {
 public:
  Device(const app::PortOptions& port, uroce_device_attr attr);
  /// Opens port 1 of an RDMA device of the system.
  explicit Device(std::string_view name);

  [[nodiscard]] bool is_uroce() const { return !verbs.system; }
  [[nodiscard]] ibv_context* context() const { return context_.get(); }
  /// The context, for the functions that only uroce has. Refuses on a device of the system.
  [[nodiscard]] ibv_context* uroce() const;
  [[nodiscard]] ibv_pd* pd() const { return pd_.get(); }

  [[nodiscard]] ibv_port_attr query_port() const;
  [[nodiscard]] bool link_is_up() const { return query_port().state == IBV_PORT_ACTIVE; }
  /// `wanted`, or the largest if that is 0. Refuses one that does not fit the link.
  [[nodiscard]] uint32_t choose_path_mtu(uint32_t wanted) const;
  [[nodiscard]] uint8_t most_reads_in_flight() const;

  [[nodiscard]] std::vector<ibv_gid_entry> gids() const;
  /// Of the port's addresses, the one that shares the longest prefix with the peer's.
  [[nodiscard]] ibv_gid_entry source_for(const IpAddress& peer) const;
  [[nodiscard]] ibv_ah_attr path_to(const IpAddress& peer) const;

  [[nodiscard]] Record counters() const;

  const Provider verbs;

 private:
  [[nodiscard]] ibv_device_attr query_device() const;
  [[nodiscard]] Owned<ibv_pd> allocate_pd() const;

  Owned<ibv_context> context_;
  Owned<ibv_pd> pd_ = allocate_pd();
};

}  // namespace uroce::testpmd
