// What a connection costs when many are made and ended at once. It uses the system's librdmacm, so
// run it under uroce-run. It forks its own server, and prints one line of JSON.
//
// Usage: bench-connections COUNT [ROUNDS]
#include <err.h>
#include <malloc.h>
#include <netinet/in.h>
#include <rdma/rdma_cma.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <chrono>
#include <csignal>
#include <cstdio>
#include <fstream>
#include <string>
#include <vector>

namespace {

using Clock = std::chrono::steady_clock;

constexpr int kTimeoutMs = 10'000;

void check(bool worked, const char* what) {
  if (!worked) err(1, "%s", what);  // NOLINT(concurrency-mt-unsafe)
}

class End {
 public:
  [[nodiscard]] rdma_cm_id* create_id() const {
    rdma_cm_id* id = nullptr;
    check(rdma_create_id(channel_, &id, nullptr, RDMA_PS_TCP) == 0, "rdma_create_id");
    return id;
  }

  /// Does what the next event calls for, at either end, and returns its type.
  rdma_cm_event_type serve_event() {
    rdma_cm_event* event = nullptr;
    check(rdma_get_cm_event(channel_, &event) == 0, "rdma_get_cm_event");
    const rdma_cm_event copy = *event;
    rdma_ack_cm_event(event);
    if (copy.status != 0) {
      errx(1, "%s, status %d", rdma_event_str(copy.event), copy.status);  // NOLINT(*-mt-unsafe)
    }
    if (copy.event == RDMA_CM_EVENT_ADDR_RESOLVED) {
      check(rdma_resolve_route(copy.id, kTimeoutMs) == 0, "rdma_resolve_route");
    } else if (copy.event == RDMA_CM_EVENT_ROUTE_RESOLVED) {
      check(rdma_connect(with_qp(copy.id), nullptr) == 0, "rdma_connect");
    } else if (copy.event == RDMA_CM_EVENT_CONNECT_REQUEST) {
      check(rdma_accept(with_qp(copy.id), nullptr) == 0, "rdma_accept");
    } else if (copy.event == RDMA_CM_EVENT_DISCONNECTED) {
      rdma_destroy_qp(copy.id);
      check(rdma_destroy_id(copy.id) == 0, "rdma_destroy_id");
    }
    return copy.event;
  }

  void serve_until(size_t count, rdma_cm_event_type type) {
    while (count != 0) count -= serve_event() == type ? 1 : 0;
  }

 private:
  rdma_cm_id* with_qp(rdma_cm_id* id) {
    if (cq_ == nullptr) cq_ = ibv_create_cq(id->verbs, 1, nullptr, nullptr, 0);
    ibv_qp_init_attr attr{
        .send_cq = cq_, .recv_cq = cq_, .cap = {1, 1, 1, 1}, .qp_type = IBV_QPT_RC};
    check(cq_ != nullptr, "ibv_create_cq");
    check(rdma_create_qp(id, nullptr, &attr) == 0, "rdma_create_qp");
    return id;
  }

  rdma_event_channel* channel_ = rdma_create_event_channel();
  ibv_cq* cq_ = nullptr;
};

double cpu_seconds(int who) {
  rusage usage{};
  getrusage(who, &usage);
  return static_cast<double>(usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) +
         static_cast<double>(usage.ru_utime.tv_usec + usage.ru_stime.tv_usec) / 1e6;
}

double seconds_since(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

/// Of all the device's processes.
uint64_t counter(const std::string& name) {
  uint64_t value = 0;
  std::ifstream("/sys/class/infiniband/uroce0/ports/1/hw_counters/" + name) >> value;
  return value;
}

void run_server(sockaddr* address, size_t connections, int ready) {
  End server;
  rdma_cm_id* listener = server.create_id();
  check(rdma_bind_addr(listener, address) == 0, "rdma_bind_addr");
  check(rdma_listen(listener, 0) == 0, "rdma_listen");
  close(ready);
  server.serve_until(connections, RDMA_CM_EVENT_DISCONNECTED);
}

void run_client(sockaddr* address, size_t count, size_t rounds) {
  End client;
  std::vector<rdma_cm_id*> ids(count);
  double connecting = 0;
  double disconnecting = 0;
  for (size_t round = 0; round < rounds; ++round) {
    const Clock::time_point start = Clock::now();
    for (rdma_cm_id*& id : ids) {
      id = client.create_id();
      check(rdma_resolve_addr(id, nullptr, address, kTimeoutMs) == 0, "rdma_resolve_addr");
    }
    client.serve_until(count, RDMA_CM_EVENT_ESTABLISHED);
    connecting += seconds_since(start);

    const Clock::time_point connected = Clock::now();
    for (rdma_cm_id* id : ids) check(rdma_disconnect(id) == 0, "rdma_disconnect");
    client.serve_until(count, RDMA_CM_EVENT_DISCONNECTED);
    disconnecting += seconds_since(connected);
  }
  int status = 0;
  check(wait(&status) > 0, "wait");
  check(status == 0, "the server failed");
  const double cpu = cpu_seconds(RUSAGE_SELF) + cpu_seconds(RUSAGE_CHILDREN);

  // The ended connections are remembered until their timewait is over.
  sleep(1);  // NOLINT(concurrency-mt-unsafe)
  const struct mallinfo2 heap = mallinfo2();
  std::printf(R"({"cpu_us_each": %.1f, "connect_seconds": %.3f, "disconnect_seconds": %.3f, )"
              R"("client_heap_bytes": %zu, "resent": %lu})"
              "\n",
              cpu * 1e6 / static_cast<double>(count * rounds), connecting, disconnecting,
              heap.uordblks + heap.hblkhd, counter("cm_resent"));
}

}  // namespace

int main(int argc, char** argv) {
  if (argc < 2) errx(2, "usage: %s COUNT [ROUNDS]", argv[0]);  // NOLINT(concurrency-mt-unsafe)
  const size_t count = std::stoul(argv[1]);
  const size_t rounds = argc > 2 ? std::stoul(argv[2]) : 1;
  sockaddr_in loopback{AF_INET, htons(7000), {htonl(INADDR_LOOPBACK)}};
  auto* address = reinterpret_cast<sockaddr*>(&loopback);

  std::array<int, 2> ready{};
  check(pipe(ready.data()) == 0, "pipe");
  const pid_t server = fork();
  check(server >= 0, "fork");
  if (server == 0) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    run_server(address, count * rounds, ready[1]);
    return 0;
  }
  close(ready[1]);
  char unused = 0;
  check(read(ready[0], &unused, 1) == 0, "read");
  run_client(address, count, rounds);
}
