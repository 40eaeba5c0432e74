// Threads that share one device, each blocking on its own channel.
#include <future>

#include "test/cm/program.h"

namespace uroce::test {
namespace {

constexpr int kRounds = 20;

/// An id with a channel of its own, on which a thread blocks.
class Blocking {
 public:
  explicit Blocking(const Program& program)
      : channel_(must(uroce_cm_create_event_channel(program.host.context))) {
    must(uroce_cm_create_id(channel_, &id_, nullptr, RDMA_PS_TCP));
  }

  [[nodiscard]] rdma_cm_id* id() const { return id_; }

  rdma_cm_id* await(rdma_cm_event_type type, Where where = {}) const {
    rdma_cm_event* event = nullptr;
    must(uroce_cm_get_event(channel_, &event), where);
    const rdma_cm_event copy = *event;
    must(uroce_cm_ack_event(event), where);
    if (copy.event != type) where.fail(uroce_cm_event_str(copy.event), " came unasked");
    return copy.id;
  }

 private:
  rdma_event_channel* channel_;
  rdma_cm_id* id_ = nullptr;
};

void serve(const Program& program, const Blocking& listener) {
  for (int round = 0; round < kRounds; ++round) {
    rdma_cm_id* id = listener.await(RDMA_CM_EVENT_CONNECT_REQUEST);
    program.create_qp(id);
    must(uroce_cm_accept(id, nullptr));
    listener.await(RDMA_CM_EVENT_ESTABLISHED);
    listener.await(RDMA_CM_EVENT_DISCONNECTED);
    Program::destroy(id);
  }
}

void visit(const Program& program, const Address& server) {
  const Blocking client(program);
  rdma_event_channel* channel = client.id()->channel;
  must(uroce_cm_resolve_addr(client.id(), nullptr, server, 0));
  client.await(RDMA_CM_EVENT_ADDR_RESOLVED);
  must(uroce_cm_resolve_route(client.id(), 0));
  client.await(RDMA_CM_EVENT_ROUTE_RESOLVED);
  program.create_qp(client.id());
  must(uroce_cm_connect(client.id(), nullptr));
  client.await(RDMA_CM_EVENT_ESTABLISHED);
  must(uroce_cm_disconnect(client.id()));
  client.await(RDMA_CM_EVENT_DISCONNECTED);
  Program::destroy(client.id());
  must(uroce_cm_destroy_event_channel(channel));
}

}  // namespace

TEST(a_client_and_a_server_thread_share_a_device) {
  World world;
  const Program program(world);
  const Blocking listener(program);
  must(uroce_cm_bind_addr(listener.id(), program.address()));
  must(uroce_cm_listen(listener.id(), 0));
  auto server = std::async(std::launch::async, [&] { serve(program, listener); });
  auto client = std::async(std::launch::async, [&] {
    for (int round = 0; round < kRounds; ++round) visit(program, program.address());
  });
  // The device connects to itself, so the network only provides the clock. That must run, because a
  // waiting thread spins for 50 us before it sleeps. It runs slowly, so that no timer fires.
  for (std::future<void>* thread : {&client, &server}) {
    while (thread->wait_for(1ms) != std::future_status::ready) {
      world.fabric().advance_to(world.now() + 50us);
    }
  }
  client.get();
  server.get();
  CHECK_EQ(program.host.counter("cm_ids"), 1);
  CHECK_EQ(program.host.counter("cm_sent"), 5 * kRounds);
}

}  // namespace uroce::test
