#include "test/stress/ip_host.h"

#include "pmd/host/host_link.h"
#include "pmd/host/own_network.h"

namespace uroce::test {
namespace {

class StationAdapter final : public pmd::Adapter {
 public:
  explicit StationAdapter(Station& station) : station_(station) { follow_station(); }

  std::span<const wire::RxFrame> receive(Time now) override {
    follow_station();
    return station_.receive(now);
  }
  std::span<wire::TxFrame> reserve() override { return station_.reserve(); }
  void transmit(size_t count, Time now) override { station_.transmit(count, now); }

  [[nodiscard]] MacAddress mac() const override { return station_.mac(); }
  [[nodiscard]] uint32_t mtu() const override { return station_.config().mtu; }
  void add_group(const MacAddress& /*group*/) override {}
  void remove_group(const MacAddress& /*group*/) override {}

 private:
  void follow_station() {
    set_state({station_.status().link_up, station_.status().megabits_per_second});
  }

  Station& station_;
};

pmd::HostSettings settings_of(const Station& station) {
  return pmd::parse_settings(
      text(station.address(kIpv4Gid), "/15,", station.address(kIpv6Gid), "/64"), "", "", 0);
}

class IpHostPort final : public pmd::Port {
 public:
  IpHostPort(Station& station, const World& world)
      : world_(world),
        adapter_(station),
        network_(adapter_, settings_of(station), nullptr, counters_, world.now()),
        link_(adapter_, network_, counters_, world.now()) {}

  wire::Link& link() override { return link_; }
  wire::Network& network() override { return network_; }
  [[nodiscard]] Time now() const override { return world_.now(); }
  void append_counters(std::vector<pmd::NamedCount>& counts) const override {
    counters_.append_to(counts);
  }

 private:
  const World& world_;
  pmd::Counters counters_;
  StationAdapter adapter_;
  pmd::OwnNetwork network_;
  pmd::HostLink link_;
};

}  // namespace

std::unique_ptr<pmd::Port> ip_host_on(Station& station, World& world) {
  return std::make_unique<IpHostPort>(station, world);
}

}  // namespace uroce::test
