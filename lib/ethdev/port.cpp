// The calls of uroce/port.h.
#include <uroce/embed.h>

#include "lib/base/boundary.h"
#include "lib/base/log.h"
#include "lib/device/open.h"
#include "lib/ethdev/open_port.h"
#include "lib/ethdev/presence.h"

namespace uroce::lib {
namespace {

using pmd::EthdevPort;

void log_port_error(std::string_view line) { log_about(Topic::port, Level::error, line); }

const char* required_text(const char* given, std::string_view name) {
  return &required(given, name);
}

/// Runs `call` on the device's port as the engine's owner, and returns 0 or an errno.
template <class Call>
int on_ethdev(ibv_context* context, const Call& call) {
  return errno_of([&] {
    with_port(&required(context, "context"), [&call](pmd::Port& port) {
      auto* ethdev = dynamic_cast<EthdevPort*>(&port);
      if (ethdev == nullptr) refuse(EOPNOTSUPP, "the device is not on a DPDK port");
      call(*ethdev);
    });
  });
}

}  // namespace
}  // namespace uroce::lib

namespace lib = uroce::lib;
namespace pmd = uroce::pmd;

ibv_context* uroce_open_device(const uroce_port_attr* port, const uroce_device_attr* device) {
  return lib::null_on_error([&] {
    const uroce_port_attr attr = lib::read_sized(&lib::required(port, "port"), "uroce_port_attr");
    if (attr.udp != nullptr) return lib::open_device(lib::open_udp_port(attr, lib::log), device);
    auto opened = lib::open_port(attr, lib::log_port_error);
    pmd::EthdevPort& ethdev = *opened;
    std::unique_ptr<ibv_context, int (*)(ibv_context*)> context(
        lib::open_device(std::move(opened), device), uroce_close_device);
    lib::Device& made = lib::Device::of(context.get());
    made.presence = std::make_unique<lib::DpdkPresence>(made, ethdev);
    ethdev.close_in_the_end();
    return context.release();
  });
}

int uroce_add_address(ibv_context* context, const char* address) {
  return lib::on_ethdev(context, [&](pmd::EthdevPort& port) {
    port.own_network().add_address(pmd::parse_prefix(lib::required_text(address, "address")),
                                   port.now());
  });
}

int uroce_remove_address(ibv_context* context, const char* address) {
  return lib::on_ethdev(context, [&](pmd::EthdevPort& port) {
    const std::string_view given = lib::required_text(address, "address");
    port.own_network().remove_address(pmd::parse_address(given.substr(0, given.find('/'))),
                                      port.now());
  });
}

int uroce_set_neighbour(ibv_context* context, const char* address, const char* mac) {
  return lib::on_ethdev(context, [&](pmd::EthdevPort& port) {
    port.own_network().set_neighbour(
        pmd::parse_address(lib::required_text(address, "address")),
        mac == nullptr ? std::nullopt : std::optional(pmd::parse_mac(mac)));
  });
}

int uroce_query_neighbour(ibv_context* context, const ibv_gid* after, uroce_neighbour* neighbour) {
  std::optional<pmd::Neighbours::Listed> next;
  const int error = lib::on_ethdev(context, [&](pmd::EthdevPort& port) {
    lib::check_size(lib::required(neighbour, "neighbour"), "uroce_neighbour");
    std::optional<uroce::IpAddress> last;
    if (after != nullptr) last = std::bit_cast<uroce::IpAddress>(*after);
    // The engines' locks are not enough: uroce_filter_burst() changes the table without them.
    const std::lock_guard held(port.own_network());
    next = port.own_network().neighbours().next(last);
    if (!next) return;
    uroce_neighbour found{.address = std::bit_cast<ibv_gid>(next->address), .state = next->state};
    uroce::store(found.mac, next->mac);
    lib::write_sized(*neighbour, found, "uroce_neighbour");
  });
  if (error != 0 || next) return error;
  return lib::note_error(ENOENT, "there are no more neighbours");
}

int uroce_forget_next_hops(ibv_context* context) {
  return lib::on_ethdev(context,
                        [](pmd::EthdevPort& port) { port.own_network().forget_next_hops(); });
}

int uroce_stop_port(ibv_context* context) {
  return lib::on_ethdev(context, [](pmd::EthdevPort& port) { port.stop(); });
}

int uroce_start_port(ibv_context* context) {
  return lib::on_ethdev(context, [](pmd::EthdevPort& port) { port.start(); });
}

int uroce_reset_port(ibv_context* context) {
  return lib::on_ethdev(context, [](pmd::EthdevPort& port) { port.reset(); });
}

int uroce_set_impairment(ibv_context* context, const uroce_impairment* impairment) {
  return lib::errno_of([&] {
    const uroce_impairment asked = lib::read_sized(impairment, "uroce_impairment");
    lib::with_port(&lib::required(context, "context"), [&asked](pmd::Port& port) {
      pmd::ImpairablePort::of(port).impair(
          {asked.seed, asked.loss, asked.duplication, asked.reordering, asked.corruption});
    });
  });
}
