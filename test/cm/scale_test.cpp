// Thousands of connections, one after another and all at once.
#include "test/cm/program.h"

namespace uroce::test {
namespace {

/// More than the backlog and the deferred requests of a new listener, and than QP1's fixed queue.
constexpr size_t kMany = 6000;

void check_nothing_was_lost(const Scene& scene) {
  for (const Program* program : {&scene.client, &scene.server}) {
    for (const char* name : {"cm_resent", "cm_drop_backlog", "tx_management_overflow"}) {
      const Note note(name);
      CHECK_EQ(program->host.counter(name), 0);
    }
  }
}

std::vector<Scene::Connection> connect_all_at_once(const Scene& scene) {
  scene.server.listen();
  std::vector<Scene::Connection> connections{scene.establish()};
  while (connections.size() < kMany) {
    rdma_cm_id* id = scene.client.resolve(scene.client.create_id(), scene.server.address());
    scene.client.create_qp(id);
    connections.push_back({id, nullptr});
  }
  const auto fresh = std::span(connections).subspan(1);
  for (const auto& connection : fresh) must(uroce_cm_connect(connection.active, nullptr));
  for (auto& connection : fresh) connection.passive = scene.server.accept();
  for (size_t count = 0; count < fresh.size(); ++count) {
    scene.client.expect(RDMA_CM_EVENT_ESTABLISHED);
    scene.server.expect(RDMA_CM_EVENT_ESTABLISHED);
  }
  return connections;
}

}  // namespace

TEST(connecting_and_disconnecting_in_a_loop_is_never_rejected_as_stale) {
  const Scene scene;
  scene.server.listen();
  for (int count = 0; count < 1000; ++count) {
    const Note note("connection ", count);
    const auto [active, passive] = scene.establish();
    must(uroce_cm_disconnect(active));
    scene.server.expect(RDMA_CM_EVENT_DISCONNECTED);
    Program::destroy(passive);
    scene.client.expect(RDMA_CM_EVENT_DISCONNECTED);
    Program::destroy(active);
  }
}

TEST(thousands_connect_and_disconnect_at_once_with_no_retry) {
  const Scene scene;
  const std::vector<Scene::Connection> connections = connect_all_at_once(scene);
  for (const auto& [active, passive] : connections) {
    must(uroce_cm_disconnect(active));
    must(uroce_cm_disconnect(passive));
  }
  for (size_t count = 0; count < connections.size(); ++count) {
    scene.client.expect(RDMA_CM_EVENT_DISCONNECTED);
    scene.server.expect(RDMA_CM_EVENT_DISCONNECTED);
  }
  check_nothing_was_lost(scene);
}

}  // namespace uroce::test
