#include "pmd/ethdev/ethdev_port.h"

#include <sys/epoll.h>

#include "pmd/ethdev/eal_memory.h"
#include "pmd/ethdev/ethdev.h"
#include "pmd/ethdev/packet_device.h"
#include "pmd/ethdev/rx_filter.h"
#include "pmd/ethdev/tsc_clock.h"
#include "pmd/host/host_link.h"
#include "pmd/kernel/kernel_network.h"
#include "pmd/kernel/kernel_tap.h"
#include "roce/base/error.h"

namespace uroce::pmd {
namespace {

void require_eal() {
  if (rte_get_tsc_hz() == 0) refuse(EINVAL, "DPDK's EAL is not running: call rte_eal_init() first");
  if (rte_eal_process_type() == RTE_PROC_SECONDARY) {
    refuse(EOPNOTSUPP, "a secondary process cannot open a device, as only the primary controls ",
           "the ports: open it there, or run this one with a --file-prefix of its own");
  }
}

/// The stages that a frame passes between a queue and its engine.
struct alignas(kPageSize) Stages {
  Stages(Queue& queue, HostNetwork& network, Time now, bool is_first)
      : link(queue, network, queue.counters(), now, is_first) {}

  HostLink link;
  std::optional<RxFilter> rx_filter;
};

class AssembledPort final : public EthdevPort {
 public:
  template <class MakeNetwork>
  AssembledPort(std::unique_ptr<PacketDevice> device, const EthdevOptions& options,
                MakeNetwork make_network)
      : device_(std::move(device)),
        ethdev_(options),
        network_(make_network(*ethdev_.queues().front(), network_counters_, now())) {
    for (const auto& queue : ethdev_.queues()) {
      auto stages = std::make_unique<Stages>(*queue, *network_, clock_.now(), stages_.empty());
      if (queue->rx_ring() != nullptr) stages->rx_filter.emplace(own_network(), *queue->rx_ring());
      move_to_node(*stages, node_of(stages_.size()));
      stages_.push_back(std::move(stages));
    }
    if (stages_.size() > 1 || options.is_applications()) network_->share();
    if (options.interrupts) join_wakeups();
  }

  wire::Link& link() override { return stages_.front()->link; }
  std::vector<wire::Link*> links() override {
    std::vector<wire::Link*> all;
    all.reserve(stages_.size());
    for (const auto& stages : stages_) all.push_back(&stages->link);
    return all;
  }
  [[nodiscard]] int node_of(size_t engine) const override { return ethdev_.plan().sockets[engine]; }
  wire::Network& network() override { return *network_; }
  [[nodiscard]] Time now() const override { return clock_.now(); }

  void append_counters(std::vector<NamedCount>& counts) const override {
    const size_t start = counts.size();
    {
      const std::lock_guard held(*network_);
      Counters shared = network_counters_;
      shared.port_resets = ethdev_.resets();
      shared.append_to(counts);
    }
    for (const auto& queue : ethdev_.queues()) {
      std::vector<NamedCount> own;
      queue->counters().append_to(own);
      for (size_t i = 0; i < own.size(); ++i) counts[start + i].value += own[i].value;
    }
    uint64_t overflows = 0;
    for (const auto& stages : stages_)
      overflows += stages->rx_filter ? stages->rx_filter->overflows() : 0;
    counts.push_back({"rx_filter_overflow", overflows});
    ethdev_.append_counters(counts);
  }

  [[nodiscard]] bool owns_memory(const void* start, size_t size) const override {
    return is_eal_memory(start, size);
  }

  Time deadline_of(size_t engine, Time now) override {
    if (has_frames_to_move(engine)) return now;
    return std::min(ethdev_.queues()[engine]->deadline(now), network_->deadline());
  }

  Rest rest_of(size_t engine, Time now) override {
    Rest rest = ethdev_.queues()[engine]->rest(now);
    const Time timers = rest.fd >= 0 ? network_->rest().until : network_->deadline();
    rest.until = has_frames_to_move(engine) ? now : std::min(rest.until, timers);
    return rest;
  }

  Rest rest(Time now) override {
    Rest all{.fd = any_queue_.get()};
    for (size_t engine = 0; engine < stages_.size(); ++engine) {
      const Rest one = rest_of(engine, now);
      if (one.fd < 0 || stages_.size() == 1) all.fd = one.fd;
      all.until = std::min(all.until, one.until);
    }
    return all;
  }

  void wake(size_t engine) override {
    if (const RxWakeup* wakeup = ethdev_.queues()[engine]->wakeup()) wakeup->signal();
  }

  void freeze_filters() override { ethdev_.freeze_groups(); }

  void close_in_the_end() override { ethdev_.close_in_the_end(); }

  OwnNetwork& own_network() override {
    if (auto* own = dynamic_cast<OwnNetwork*>(network_.get())) return *own;
    refuse(EOPNOTSUPP, "the device follows a kernel interface: use ip(8) on that");
  }

  void impair(const Impairment& impairment) override {
    Impairment own = impairment;
    for (const auto& stages : stages_) {
      stages->link.impair(own);
      ++own.seed;
    }
  }

  std::vector<HookedLink*> hooked_links() override {
    std::vector<HookedLink*> all;
    all.reserve(stages_.size());
    for (const auto& stages : stages_) all.push_back(&stages->link.hooked());
    return all;
  }

  RxFilter* rx_filter(size_t engine) override {
    std::optional<RxFilter>& found = stages_[engine]->rx_filter;
    return found ? &*found : nullptr;
  }
  MbufRing* tx_ring(size_t engine) override { return ethdev_.queues()[engine]->tx_ring(); }
  [[nodiscard]] const std::string& label() const override { return ethdev_.plan().label; }

  void stop() override {
    ethdev_.stop();
    follow_queues();
  }

  void start() override { ethdev_.start(); }

  void reset() override {
    ethdev_.reset();
    follow_queues();
  }

 private:
  void join_wakeups() {
    if (stages_.size() > 1) any_queue_ = make_epoll();
    const int tap = network_->rest().fd;
    for (const auto& queue : ethdev_.queues()) {
      if (any_queue_.is_open()) add_to_epoll(any_queue_, queue->wakeup()->descriptor(), EPOLLIN);
      if (tap >= 0) queue->wakeup()->watch_level(tap);
    }
  }

  [[nodiscard]] bool has_frames_to_move(size_t engine) const {
    return stages_[engine]->link.holds_frames() || network_->has_outgoing();
  }

  void follow_queues() {
    for (const auto& stages : stages_) stages->link.follow_adapter(now());
  }

  TscClock clock_;
  Counters network_counters_;
  std::unique_ptr<PacketDevice> device_;
  Ethdev ethdev_;
  std::unique_ptr<HostNetwork> network_;
  std::vector<std::unique_ptr<Stages>> stages_;
  /// Readable while any queue's descriptor is. A port with one queue needs none.
  Descriptor any_queue_;
};

}  // namespace

std::unique_ptr<EthdevPort> EthdevPort::open(EthdevOptions options, const HostSettings& settings,
                                             const std::string& tap) {
  require_eal();
  options.vlan_id = settings.vlan_id;
  // The kernel does not tell a tap which groups it wants.
  options.all_multicast = !tap.empty();
  const auto make_network = [&](Adapter& adapter, Counters& counters, Time now) {
    std::unique_ptr<Tap> kernel;
    if (!tap.empty()) kernel = std::make_unique<KernelTap>(tap, adapter, settings);
    return std::make_unique<OwnNetwork>(adapter, settings, std::move(kernel), counters, now);
  };
  return std::make_unique<AssembledPort>(nullptr, options, make_network);
}

std::unique_ptr<EthdevPort> EthdevPort::open_on_interface(EthdevOptions options,
                                                          const std::string& interface) {
  require_eal();
  const Interface found = find_ethernet_interface(interface);
  KernelSockets sockets(found);
  auto device = std::make_unique<PacketDevice>(found, std::exchange(options.rx_descriptors, 0));
  options.port_id = device->port_id();
  options.mtu = PacketDevice::kMtu;
  options.mtu_is_ceiling = true;
  const auto make_network = [&](Adapter& adapter, Counters& counters, Time now) {
    return std::make_unique<KernelNetwork>(adapter, found.index, std::move(sockets), counters, now);
  };
  auto port = std::make_unique<AssembledPort>(std::move(device), options, make_network);
  port->close_in_the_end();
  return port;
}

}  // namespace uroce::pmd
