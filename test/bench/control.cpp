// How long each control call keeps its caller, on a null port, as the median of several calls.
//
//   bench-control --no-pci --no-huge -m 512 --vdev=net_null0,no-rx=1
#include <rte_eal.h>
#include <rte_malloc.h>
#include <sys/mman.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <map>
#include <string>
#include <vector>

#include "app/examples/stream.h"

namespace {

constexpr size_t kLargeRegion = size_t{256} << 20;

class Timings {
 public:
  /// Returns what `call` returns: an object, or 0 for success.
  auto take(const char* name, auto call) {
    const auto start = std::chrono::steady_clock::now();
    const auto result = call();
    const std::chrono::duration<double, std::micro> taken =
        std::chrono::steady_clock::now() - start;
    check(std::is_pointer_v<decltype(result)> == static_cast<bool>(result));
    microseconds_[name].push_back(taken.count());
    return result;
  }

  void print() {
    for (auto& [name, times] : microseconds_) {
      std::ranges::sort(times);
      std::printf("%12.1f us  %s\n", times[times.size() / 2], name.c_str());
    }
  }

 private:
  std::map<std::string, std::vector<double>> microseconds_;
};

Timings timings;

void time_regions(ibv_pd* pd) {
  const auto time = [pd](const char* name, void* memory, size_t size, int access = 0) {
    ibv_mr* region = timings.take(
        name, [&] { return uroce_reg_mr(pd, memory, size, IBV_ACCESS_LOCAL_WRITE | access); });
    timings.take("dereg_mr", [&] { return uroce_dereg_mr(region); });
  };
  void* own =
      mmap(nullptr, kLargeRegion, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  void* dpdks = rte_malloc(nullptr, kLargeRegion, 0);
  if (own == MAP_FAILED || dpdks == nullptr) errx(1, "there is too little memory: give -m 512");
  time("reg_mr, 256 MiB on demand", own, kLargeRegion, IBV_ACCESS_ON_DEMAND);
  time("reg_mr, 256 MiB never touched", own, kLargeRegion);
  time("reg_mr, 256 MiB present", own, kLargeRegion);
  time("reg_mr, 4 KiB present", own, 4096);
  time("reg_mr, 256 MiB of DPDK's", dpdks, kLargeRegion);
  munmap(own, kLargeRegion);
  rte_free(dpdks);
}

void time_queues(ibv_pd* pd) {
  ibv_cq* cq = timings.take("create_cq, 1,024 entries", [&] {
    return uroce_create_cq(pd->context, 1024, nullptr, nullptr, 0);
  });
  ibv_srq_init_attr shared{.attr = {1024, 1}};
  ibv_srq* srq =
      timings.take("create_srq, 1,024 entries", [&] { return uroce_create_srq(pd, &shared); });
  ibv_qp_init_attr shape{
      .send_cq = cq, .recv_cq = cq, .cap = {256, 256, 1, 1}, .qp_type = IBV_QPT_RC};
  ibv_qp* qp =
      timings.take("create_qp, 256 + 256 entries", [&] { return uroce_create_qp(pd, &shape); });

  ibv_qp_attr attr{.path_mtu = IBV_MTU_1024, .dest_qp_num = 2, .port_num = 1};
  attr.ah_attr = {.grh = {.sgid_index = 1, .hop_limit = 64}, .is_global = 1, .port_num = 1};
  inet_pton(AF_INET6, "::ffff:192.0.2.2", &attr.ah_attr.grh.dgid);
  const auto move_to = [&](const char* name, ibv_qp_state state, int mask) {
    attr.qp_state = state;
    timings.take(name, [&] { return uroce_modify_qp(qp, &attr, IBV_QP_STATE | mask); });
  };
  move_to("modify_qp, to INIT", IBV_QPS_INIT,
          IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS);
  move_to("modify_qp, to RTR", IBV_QPS_RTR,
          IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
              IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER);
  move_to("modify_qp, to RTS", IBV_QPS_RTS,
          IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
              IBV_QP_MAX_QP_RD_ATOMIC);
  timings.take("query_qp", [&] { return uroce_query_qp(qp, &attr, IBV_QP_STATE, &shape); });
  ibv_ah* ah = timings.take("create_ah", [&] { return uroce_create_ah(pd, &attr.ah_attr); });
  timings.take("destroy_ah", [&] { return uroce_destroy_ah(ah); });
  timings.take("destroy_qp", [&] { return uroce_destroy_qp(qp); });
  timings.take("destroy_srq", [&] { return uroce_destroy_srq(srq); });
  timings.take("destroy_cq", [&] { return uroce_destroy_cq(cq); });
}

void time_connecting(ibv_pd* pd) {
  rdma_event_channel* channel = uroce_cm_create_event_channel(pd->context);
  ibv_cq* cq = uroce_create_cq(pd->context, 16, nullptr, nullptr, 0);
  sockaddr_in peer{.sin_family = AF_INET, .sin_port = htons(7471)};
  inet_pton(AF_INET, "192.0.2.2", &peer.sin_addr);
  const auto skip_event = [channel] {
    rdma_cm_event* event = nullptr;
    check(uroce_cm_get_event(channel, &event) == 0);
    check(uroce_cm_ack_event(event) == 0);
  };
  rdma_cm_id* id = nullptr;
  timings.take("cm_create_id",
               [&] { return uroce_cm_create_id(channel, &id, nullptr, RDMA_PS_TCP); });
  timings.take("cm_resolve_addr", [&] {
    return uroce_cm_resolve_addr(id, nullptr, reinterpret_cast<sockaddr*>(&peer), 1000);
  });
  skip_event();
  timings.take("cm_resolve_route", [&] { return uroce_cm_resolve_route(id, 1000); });
  skip_event();
  ibv_qp_init_attr shape{.send_cq = cq, .recv_cq = cq, .cap = {8, 8, 1, 1}, .qp_type = IBV_QPT_RC};
  check(uroce_cm_create_qp(id, pd, &shape) == 0);
  timings.take("cm_connect", [&] { return uroce_cm_connect(id, nullptr); });
  uroce_cm_destroy_qp(id);
  timings.take("cm_destroy_id", [&] { return uroce_cm_destroy_id(id); });
  uroce_cm_destroy_event_channel(channel);
  uroce_destroy_cq(cq);
}

void time_port(ibv_context* context) {
  std::vector<uroce_counter> counters(1024);
  timings.take("query_counters", [&] {
    return std::min(uroce_query_counters(context, counters.data(), counters.size()), 0);
  });
  timings.take("add_address", [&] { return uroce_add_address(context, "2001:db8::1/64"); });
  timings.take("remove_address", [&] { return uroce_remove_address(context, "2001:db8::1"); });
  timings.take("set_neighbour",
               [&] { return uroce_set_neighbour(context, "192.0.2.2", "02:00:00:00:00:02"); });
}

}  // namespace

int main(int argc, char** argv) {
  if (rte_eal_init(argc, argv) < 0) errx(2, "the arguments are the EAL's");
  const uroce_port_attr port{.size = sizeof port, .address = "192.0.2.1/24"};
  ibv_context* context =
      timings.take("open_device", [&] { return uroce_open_device(&port, nullptr); });
  for (int round = 0; round < 101; ++round) {
    ibv_pd* pd = timings.take("alloc_pd", [&] { return uroce_alloc_pd(context); });
    time_port(context);
    time_queues(pd);
    time_connecting(pd);
    if (round % 25 == 0) time_regions(pd);
    timings.take("dealloc_pd", [&] { return uroce_dealloc_pd(pd); });
  }
  timings.take("close_device", [&] { return uroce_close_device(context); });
  timings.print();
}
