#include "test/unit/pmd/live_port.h"

#include <rte_eth_ring.h>
#include <sched.h>

#include <thread>

#include "pmd/ethdev/dpdk.h"

namespace uroce::pmd {

void start_eal() {
  static const int result = [] {
    cpu_set_t allowed;
    sched_getaffinity(0, sizeof allowed, &allowed);
    std::vector<std::string> words = {
        "test",           "--no-huge", "--no-pci",          "--no-shconf",
        "--no-telemetry", "-m128",     "--log-level=error", text("--lcores=0@", sched_getcpu())};
    std::vector<char*> arguments(words.size() + 1);
    std::ranges::transform(words, arguments.begin(), [](std::string& word) { return word.data(); });
    const int parsed = rte_eal_init(static_cast<int>(words.size()), arguments.data());
    sched_setaffinity(0, sizeof allowed, &allowed);
    return parsed;
  }();
  CHECK(result >= 0);
}

VirtualDevice::VirtualDevice(std::string name, const std::string& arguments)
    : name_(std::move(name)) {
  start_eal();
  CHECK_EQ(rte_eal_hotplug_add("vdev", name_.c_str(), arguments.c_str()), 0);
}

VirtualDevice::~VirtualDevice() { rte_eal_hotplug_remove("vdev", name_.c_str()); }

uint16_t VirtualDevice::id() const {
  uint16_t id = 0;
  CHECK_EQ(rte_eth_dev_get_port_by_name(name_.c_str(), &id), 0);
  return id;
}

Cable::Cable(unsigned slots) {
  start_eal();
  for (size_t i = 0; i < 2; ++i) {
    rings[i] = rte_ring_create(text("cable", i).c_str(), slots, 0, RING_F_SP_ENQ | RING_F_SC_DEQ);
  }
  for (size_t i = 0; i < 2; ++i) {
    ids[i] = rte_eth_from_rings(text("end", i).c_str(), &rings[i], 1, &rings[1 - i], 1, 0);
  }
}

Cable::~Cable() {
  for (size_t i = 0; i < 2; ++i) {
    rte_eal_hotplug_remove("vdev", text("net_ring_end", i).c_str());
    for (void* mbuf = nullptr; rte_ring_dequeue(rings[i], &mbuf) == 0;) {
      rte_pktmbuf_free(static_cast<rte_mbuf*>(mbuf));
    }
    rte_ring_free(rings[i]);
  }
}

LivePort::LivePort(std::unique_ptr<EthdevPort> opened) : port(std::move(opened)) {
  port->close_in_the_end();
}

LivePort::LivePort(const EthdevOptions& options, std::string_view addresses, const std::string& tap)
    : LivePort(EthdevPort::open(options, parse_settings(addresses, "", "", options.vlan_id), tap)) {
}

void LivePort::poll() {
  for (const wire::RxFrame& frame : port->link().receive(port->now() + skipped)) {
    delivered.emplace_back(frame.data, frame.data + frame.size);
  }
}

Rest LivePort::rest() {
  Rest granted;
  poll_until({this}, [&] {
    const Time now = port->now();
    granted = port->rest(now);
    return granted.until > now;
  });
  return granted;
}

// NOLINTNEXTLINE(readability-make-member-function-const): it changes the port
size_t LivePort::send(const Frames& frames) {
  return offer(port->link(), frames, port->now() + skipped);
}

uint64_t LivePort::counter(std::string_view name) const {
  std::vector<NamedCount> counts;
  port->append_counters(counts);
  const auto found = std::ranges::find(counts, name, &NamedCount::name);
  CHECK(found != counts.end());
  return found->value;
}

End LivePort::end(size_t gid) const {
  return {status().mac, to_string(status().addresses.at(gid))};
}

// NOLINTNEXTLINE(readability-make-member-function-const): it changes the port
wire::NextHop LivePort::hop_to(const std::string& destination, size_t gid) {
  return port->network().next_hop(status().addresses.at(gid), ip(destination),
                                  port->now() + skipped);
}

void poll_until(const std::vector<LivePort*>& ports, const std::function<bool()>& done, int line,
                const char* file) {
  const auto end = std::chrono::steady_clock::now() + 20s;
  while (!done()) {
    if (std::chrono::steady_clock::now() > end) test::fail("it never happened", file, line);
    for (LivePort* port : ports) port->poll();
    std::this_thread::sleep_for(50us);
  }
}

void check_traffic(LivePort& a, LivePort& b, size_t gid) {
  for (const auto& [from, to] : {std::pair{&a, &b}, std::pair{&b, &a}}) {
    LivePort& sender = *from;
    LivePort& receiver = *to;
    const End peer = receiver.end(gid);
    poll_until({&a, &b}, [&] {
      return a.status().link_up && b.status().link_up && !sender.port->link().reserve().empty() &&
             sender.hop_to(peer.address, gid).mac == peer.mac;
    });
    const size_t largest =
        std::min(a.status().mtu, b.status().mtu) - (ip(peer.address).is_v4() ? 28 : 48);
    Frames frames;
    for (const size_t size : {size_t{20}, size_t{1000}, largest}) {
      frames.push_back(roce(sender.end(gid), peer, frames.size(), size));
    }
    receiver.delivered.clear();
    CHECK_EQ(sender.send(frames), frames.size());
    poll_until({&a, &b}, [&] { return receiver.delivered.size() >= frames.size(); });
    CHECK(receiver.delivered == frames);
  }
}

}  // namespace uroce::pmd
