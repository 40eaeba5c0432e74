#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <system_error>

#include "test/interop/peer/stack.h"

namespace uroce::interop::stack {

void start(std::span<char*> /*arguments*/) {}

ibv_context* open_device(const Order& /*order*/) {
  // The CM's ids work only with the context that librdmacm opened.
  ibv_context** devices = rdma_get_devices(nullptr);
  if (!devices) return nullptr;
  ibv_context* first = devices[0];
  rdma_free_devices(devices);
  return first;
}

rdma_event_channel* open_cm_channel(ibv_context* /*context*/) {
  return rdma_create_event_channel();
}

int set_engine(ibv_qp* /*qp*/, unsigned int /*engine*/) { return 0; }

void await_input(ibv_context* /*context*/) {}

void rest(ibv_context* /*context*/) { usleep(1000); }

void answer_counters(ibv_context* context, Order& order) {
  const std::filesystem::path device = context->device->ibdev_path;
  for (const auto& file : std::filesystem::directory_iterator(device / "ports/1/hw_counters")) {
    uint64_t value = 0;
    std::ifstream(file.path()) >> value;
    order.answer(file.path().filename().c_str(), value);
  }
}

std::string last_error() { return std::generic_category().message(errno); }

}  // namespace uroce::interop::stack
