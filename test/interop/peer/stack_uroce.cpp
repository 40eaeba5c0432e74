#include <poll.h>
#include <rte_eal.h>
#include <unistd.h>

#include <vector>

#include "test/interop/peer/stack.h"

namespace uroce::interop::stack {
namespace {

constexpr timespec kNap{.tv_nsec = 200'000};

}  // namespace

void start(std::span<char*> arguments) {
  if (rte_eal_init(static_cast<int>(arguments.size()), arguments.data()) < 0)
    refuse(EINVAL, "the EAL did not start");
}

ibv_context* open_device(const Order& order) {
  const uroce_port_attr port{
      .size = sizeof port,
      .address = order.find("address"),
      .mtu = order.number("mtu"),
      .port_id = order.number<uint16_t>("port_id"),
      .vlan_id = order.number<uint16_t>("vlan"),
      .gateway = order.find("gateway"),
      .interface = order.find("interface"),
      .rx_descriptors = order.number("rx_descriptors"),
      .engines = order.number("engines"),
  };
  const uroce_device_attr device{.size = sizeof device, .flags = order.number("flags")};
  return uroce_open_device(&port, &device);
}

rdma_event_channel* open_cm_channel(ibv_context* context) {
  return uroce_cm_create_event_channel(context);
}

int set_engine(ibv_qp* qp, unsigned int engine) { return uroce_set_qp_engine(qp, engine); }

void await_input(ibv_context* context) {
  pollfd input{.fd = STDIN_FILENO, .events = POLLIN};
  while (context && poll(&input, 1, 0) == 0) rest(context);
}

void rest(ibv_context* context) {
  if (uroce_poll(context) == 0) nanosleep(&kNap, nullptr);
}

void answer_counters(ibv_context* context, Order& order) {
  std::vector<uroce_counter> counters(uroce_query_counters(context, nullptr, 0));
  uroce_query_counters(context, counters.data(), counters.size());
  for (const auto& [name, value] : counters) order.answer(name, value);
}

std::string last_error() { return uroce_last_error(); }

}  // namespace uroce::interop::stack
