#pragma once

#include <string>
#include <vector>

#include "app/common/port_options.h"
#include "app/testpmd/base/address.h"
#include "app/testpmd/base/verbs.h"
#include "app/testpmd/traffic/plan.h"

namespace uroce::testpmd {

inline constexpr std::string_view kLinkIsDown =
    "the link is down: check the cable, and that the port at its other end is running";

/// From whichever of the sources is most like the peer's address. Throws Error.
ibv_ah_attr path_from(std::vector<ibv_gid_entry> sources, const Address& peer);

/// An open port with one protection domain.
class Device {
 public:
  Device(const app::PortOptions& port, const uroce_device_attr& attr);

  [[nodiscard]] ibv_context* context() const { return context_.get(); }
  [[nodiscard]] ibv_pd* pd() const { return pd_.get(); }

  [[nodiscard]] bool link_is_up() const;
  /// Throws Error if the link is down.
  void require_link() const;
  [[nodiscard]] uint32_t largest_path_mtu() const;
  /// `wanted`, or the largest if that is 0. Refuses one that does not fit the link.
  [[nodiscard]] uint32_t choose_path_mtu(uint32_t wanted) const;
  [[nodiscard]] uint8_t most_reads_in_flight() const;

  [[nodiscard]] std::vector<Address> addresses() const;
  [[nodiscard]] ibv_ah_attr path_to(const Address& peer) const { return path_from(gids(), peer); }

  void impair(const Faults& faults, uint64_t seed) const;

  [[nodiscard]] std::vector<uroce_counter> all_counters() const;
  /// Those that are not zero.
  [[nodiscard]] std::vector<uroce_counter> counters() const;

 private:
  [[nodiscard]] ibv_port_attr query_port() const;
  [[nodiscard]] std::vector<ibv_gid_entry> gids() const;

  Handle<ibv_context, uroce_close_device> context_;
  Handle<ibv_pd, uroce_dealloc_pd> pd_;
};

}  // namespace uroce::testpmd
