// Ports that share with the kernel, each test in network namespaces of its own.
#include <fcntl.h>
#include <linux/capability.h>
#include <netinet/in.h>
#include <sched.h>
#include <spawn.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <future>

#include "pmd/kernel/descriptor.h"
#include "pmd/kernel/netlink.h"
#include "test/unit/pmd/live_port.h"

// The AF_XDP driver of DPDK 22.11 miscounts the users of its UMEM, and never frees it.
extern "C" const char* __lsan_default_suppressions() { return "leak:xsk_umem__create"; }

namespace uroce::pmd {
namespace {

[[maybe_unused]] const bool may_make_namespaces = []() noexcept {
  if (unshare(CLONE_NEWNET) == 0) return true;
  std::puts("1..0 # SKIP network namespaces need root");
  std::exit(0);
}();

bool succeeds(const std::string& line) {
  // Standard output is for the test results.
  std::string command = "exec > /dev/null; " + line;
  std::string shell = "sh";
  std::string option = "-ec";
  const std::array<char*, 4> arguments = {shell.data(), option.data(), command.data()};
  pid_t child = 0;
  int status = -1;
  return posix_spawnp(&child, "sh", nullptr, nullptr, arguments.data(), environ) == 0 &&
         waitpid(child, &status, 0) == child && status == 0;
}

// Making one enters it.
class Namespace {
 public:
  Namespace() {
    start_eal();
    CHECK_EQ(unshare(CLONE_NEWNET), 0);
    handle_ = Descriptor(open("/proc/thread-self/ns/net", O_RDONLY));
    run("echo 0 > /proc/sys/net/ipv6/conf/default/accept_dad");
  }

  void enter() const { CHECK_EQ(setns(handle_.get(), CLONE_NEWNET), 0); }
  [[nodiscard]] std::string path() const { return text("/proc/self/fd/", handle_.get()); }

  void run(const std::string& command) const {
    const test::Note note(command);
    enter();
    CHECK(succeeds(command));
  }

  /// Runs a command that needs the ports to be polled.
  void run_beside(const std::vector<LivePort*>& ports, const std::string& command) const {
    auto done = std::async(std::launch::async, [&] { run(command); });
    poll_until(ports, [&] { return done.wait_for(0s) == std::future_status::ready; });
    done.get();
  }

 private:
  Descriptor handle_;
};

// eth0 of each is joined to the other's. Only the first has addresses: 192.0.2.1 and 2001:db8::1.
struct Veth {
  Veth() {
    near.run(text("ip link add eth0 mtu 4200 type veth peer eth0 mtu 4200 netns ", far.path(),
                  "; ip address add 2001:db8::1/64 dev eth0; ip address add 192.0.2.1/24 dev eth0",
                  "; ip link set eth0 up"));
    far.run("ip link set eth0 addrgenmode none; ip link set eth0 up");
    near.run("for i in $(seq 500); do ip address | grep fe80 && exit; sleep 0.01; done; false");
  }

  [[nodiscard]] std::unique_ptr<EthdevPort> share_near() const {
    near.enter();
    return EthdevPort::open_on_interface({.rx_descriptors = 64}, "eth0");
  }

  [[nodiscard]] LivePort own_far() {
    far.enter();
    device.emplace("net_af_packet0", "iface=eth0,framesz=8192,blocksz=8192,framecnt=64");
    return {{.port_id = device->id(), .mtu = 4200}, "192.0.2.2/24,2001:db8::2/64"};
  }

  Namespace far;
  Namespace near;
  std::optional<VirtualDevice> device;
};

}  // namespace

TEST(an_interface_and_a_port_of_our_own_find_each_other_for_every_gid) {
  Veth veth;
  LivePort shared(veth.share_near());
  LivePort own = veth.own_far();
  CHECK_EQ(shared.end(1).address, "192.0.2.1");
  CHECK_EQ(shared.status().mtu, 4200);
  for (size_t gid = 0; gid < 3; ++gid) check_traffic(shared, own, gid);

  veth.near.run_beside({&own}, "ping -qc1 -w10 -s4000 192.0.2.2; ping -qc1 -w10 2001:db8::2");
  shared.poll();
  CHECK_EQ(shared.counter("rx_other_protocol") + shared.counter("rx_other_mac"), 0);
  veth.near.run("nstat -asz IcmpOutDestUnreachs Icmp6OutDestUnreachs | grep -c ' 0 ' | grep -x 2");
  check_refused(EADDRINUSE, "4791", [&] { return veth.share_near(); });
  check_refused(EOPNOTSUPP, "ip(8)", [&] { shared.port->own_network(); });
}

TEST(af_xdp_carries_frames_up_to_its_limit) {
  const Veth veth;
  veth.near.run("ip link set eth0 mtu 2200");
  veth.far.run("ip link set eth0 mtu 2200");
  const VirtualDevice device("net_af_xdp0", "iface=eth0");
  check_refused(EINVAL, "its largest is",
                [&] { EthdevPort::open({.port_id = device.id(), .mtu = 4200}, {}, ""); });
  LivePort own({.port_id = device.id(), .mtu = 2200}, "192.0.2.2/24");
  LivePort shared(veth.share_near());
  check_traffic(shared, own);
}

TEST(an_interface_is_followed_as_it_changes) {
  const Veth veth;
  LivePort port(veth.share_near());
  const auto change = [&](const std::string& command, const std::function<bool()>& followed) {
    const test::Note note(command);
    const uint32_t epoch = port.port->network().epoch();
    CHECK(!followed());
    veth.near.run(command);
    poll_until({&port}, [&] { return port.port->network().epoch() != epoch && followed(); });
  };
  const auto& gids = port.status().addresses;
  const auto far_away = [&] { return port.hop_to("198.51.100.1"); };
  change("ip address add 10.0.0.1/8 dev eth0", [&] { return gids.back() == ip("10.0.0.1"); });
  change("ip address del 2001:db8::1/64 dev eth0", [&] { return gids[2] == IpAddress{}; });
  change("ip link set eth0 mtu 1400", [&] { return port.status().mtu == 1400; });
  CHECK_EQ(far_away().state, Hop::unreachable);
  change(
      "ip neighbour add 192.0.2.9 lladdr 02:00:00:00:00:02 dev eth0; ip route add default via "
      "192.0.2.9",
      [&] { return far_away().mac == kPeerMac; });
  CHECK_EQ(port.port->network().source_for(ip("198.51.100.1")).value(), ip("192.0.2.1"));
  change("ip neighbour replace 192.0.2.9 lladdr 02:00:00:00:00:03 dev eth0",
         [&] { return far_away().mac == kOtherMac; });
  change("ip link set eth0 address 02:00:00:00:00:01",
         [&] { return port.status().mac == kOurMac; });
  change("ip link set eth0 down", [&] { return !port.status().link_up; });
  change("ip link set eth0 up", [&] { return port.status().link_up; });
  change("ip link del eth0", [&] { return !port.status().link_up; });
}

TEST(a_silent_neighbour_of_an_interface_becomes_unreachable) {
  const Veth veth;
  veth.near.run("echo 20 > /proc/sys/net/ipv4/neigh/eth0/retrans_time_ms");
  LivePort port(veth.share_near());
  CHECK_EQ(port.hop_to("192.0.2.9").state, Hop::pending);
  poll_until({&port}, [&] { return port.hop_to("192.0.2.9").state == Hop::unreachable; });
  poll_until({&port}, [&] { return port.hop_to("192.0.2.9").state == Hop::pending; });
}

TEST(an_interface_keeps_its_settings) {
  const Veth veth;
  veth.near.run(
      "ip link set eth0 promisc on; ip neighbour add 192.0.2.9 lladdr 2:0:0:0:0:9 dev eth0");
  veth.share_near()->reset();
  veth.near.run("ip link show eth0 | grep PROMISC; ip neighbour | grep PERMANENT");
}

TEST(an_interface_needs_only_cap_net_raw_and_the_usual_locked_memory) {
  Veth veth;
  LivePort own = veth.own_far();
  const auto open_with = [&](uint32_t capabilities, rlim_t locked_memory) {
    rlimit usual{};
    getrlimit(RLIMIT_MEMLOCK, &usual);
    const rlimit lowered{locked_memory, usual.rlim_max};
    CHECK_EQ(setrlimit(RLIMIT_MEMLOCK, &lowered), 0);
    auto port = std::async(std::launch::async, [&] {
      veth.near.enter();
      __user_cap_header_struct this_thread{_LINUX_CAPABILITY_VERSION_3, 0};
      std::array<__user_cap_data_struct, 2> sets{{{capabilities, capabilities, 0}}};
      CHECK_EQ(syscall(SYS_capset, &this_thread, sets.data()), 0);
      return EthdevPort::open_on_interface({}, "eth0");
    });
    port.wait();
    setrlimit(RLIMIT_MEMLOCK, &usual);
    return port.get();
  };
  check_refused(EPERM, "CAP_NET_RAW", [&] { open_with(0, 8 << 20); });
  check_refused(ENOMEM, "ulimit -l", [&] { open_with(1U << CAP_NET_RAW, 64 << 10); });
  LivePort shared(open_with(1U << CAP_NET_RAW, 8 << 20));
  check_traffic(shared, own);
}

TEST(the_kernel_joins_groups_for_an_interface) {
  Veth veth;
  LivePort shared(veth.share_near());
  LivePort own = veth.own_far();
  veth.near.enter();
  wire::Network& network = shared.port->network();
  for (int n = 0; n < 100; ++n) network.join(ip(text("239.0.0.", n)), {});
  network.join(ip("ff05::7"), {});
  network.leave(ip("239.0.0.5"), {});
  veth.near.run("ip maddress | grep -c ' 239.0.0.' | grep -x 99; ip maddress | grep ff05::7");
  own.send({roce(own.end(), group("239.0.0.5")), roce(own.end(), group("239.0.0.99"))});
  poll_until({&shared}, [&] { return !shared.delivered.empty(); });
  CHECK(shared.delivered == Frames{roce(own.end(), group("239.0.0.99"))});
}

TEST(a_snooping_bridge_learns_our_groups_through_a_tap_port) {
  const Namespace space;
  const VirtualDevice device("net_tap0", "iface=wire0");
  LivePort port({.port_id = device.id()}, "192.0.2.2/24");
  space.run(
      "ip link add br0 type bridge; ip link set wire0 master br0; ip link set br0 up;"
      "ip address add 192.0.2.1/24 dev br0");
  space.run_beside({&port}, "ping -qc1 -w10 192.0.2.2");
  for (const char* address : {"239.1.2.3", "ff05::77"}) {
    port.port->network().join(ip(address), port.port->now());
    poll_until({&port},
               [&] { return succeeds(text("bridge mdb | grep 'wire0 grp ", address, "'")); });
  }
}

TEST(taps_carry_the_kernels_traffic) {
  const Cable cable;
  const Namespace left;
  LivePort a({.port_id = cable.ids[0], .vlan_id = 100}, "192.0.2.1/24,2001:db8::1/64", "side0");
  CHECK_EQ(a.status().interface_index, find_ethernet_interface("side0").index);
  const Descriptor listener(socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0));
  const sockaddr_in server{AF_INET, htons(18515), std::bit_cast<in_addr>(ip("192.0.2.1").v4())};
  const auto* address = reinterpret_cast<const sockaddr*>(&server);
  CHECK_EQ(bind(listener.get(), address, sizeof server), 0);
  CHECK_EQ(listen(listener.get(), 1), 0);

  const Namespace right;
  LivePort b(EthdevPort::open(
      {.port_id = cable.ids[1]},
      parse_settings("192.0.2.2/24,2001:db8::2/64", "192.0.2.1,fe80::1", "", 100), "side0"));
  const Descriptor client(socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0));
  if (connect(client.get(), address, sizeof server) != 0) CHECK_EQ(errno, EINPROGRESS);
  Descriptor accepted;
  Octets block(65536);
  ssize_t received = 0;
  poll_until({&a, &b}, [&] {
    if (!accepted.is_open())
      accepted = Descriptor(accept4(listener.get(), nullptr, nullptr, SOCK_NONBLOCK));
    send(client.get(), block.data(), block.size(), MSG_NOSIGNAL);
    received += std::max<ssize_t>(recv(accepted.get(), block.data(), block.size(), 0), 0);
    return received > 1000000;
  });
  right.run_beside({&a, &b}, "ping -qc1 -w10 -s9000 2001:db8::1");
  right.run("ip route | grep 'default via 192.0.2.1'; ip -6 route | grep 'default via fe80::1'");

  b.port->own_network().add_address(parse_prefix("10.0.0.1/8"), b.port->now());
  b.port->own_network().remove_address(ip("192.0.2.2"), b.port->now());
  right.run("ip -4 -brief address show side0 | grep '  10.0.0.1/8 *$'");
}

TEST(what_the_kernel_side_cannot_do_is_named) {
  const Veth veth;
  check_refused(ENODEV, "nothing0", [] { EthdevPort::open_on_interface({}, "nothing0"); });
  check_refused(ENODEV, "no interface",
                [] { EthdevPort::open_on_interface({}, std::string(99, 'x')); });
  check_refused(EINVAL, "Ethernet", [] { EthdevPort::open_on_interface({}, "lo"); });

  const VirtualDevice device("net_af_packet0", "iface=eth0");
  const uint16_t id = device.id();
  check_refused(EINVAL, "framesz=8192",
                [&] { EthdevPort::open({.port_id = id, .mtu = 4200}, {}, ""); });
  check_refused(EEXIST, "already", [&] { EthdevPort::open({.port_id = id}, {}, "eth0"); });
  check_refused(EINVAL, "not a valid name", [&] { EthdevPort::open({.port_id = id}, {}, "a b"); });
  veth.near.run("echo 1 > /proc/sys/net/ipv6/conf/default/disable_ipv6");
  check_refused(EAFNOSUPPORT, "disable_ipv6",
                [&] { return LivePort({.port_id = id}, "2001:db8::7/64", "side0"); });
  veth.near.run("ip link set eth0 mtu 1400");
  check_refused(EINVAL, "whose MTU is 1400", [&] { EthdevPort::open({.port_id = id}, {}, ""); });
}

}  // namespace uroce::pmd
