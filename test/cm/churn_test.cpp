// Many connections come and go between three hosts, under every fault of the network.
#include <map>

#include "test/cm/program.h"

namespace uroce::test {
namespace {

constexpr size_t kConnections = 60;

/// What one end of a connection has seen.
struct End {
  int requests = 0;
  int established = 0;
  int disconnected = 0;
  int rejected = 0;
};

struct Plan {
  bool reject = false;
  /// Both may be set.
  bool active_hangs_up = false;
  bool passive_hangs_up = false;
  End active;
  End passive;
};

class Churn {
 public:
  explicit Churn(uint64_t seed) : world_(seed), random_(seed) {
    world_.fabric().set_faults(
        {.loss = 0.1, .duplication = 0.2, .reordering = 0.3, .corruption = 0.02, .lateness = 12ms});
    for (int i = 0; i < 3; ++i) {
      listeners_.push_back(programs_.emplace_back(world_).listen());
      must(uroce_cm_listen(listeners_.back(), 4));
    }
  }

  void run() {
    for (Plan& plan : plans_) {
      begin(plan);
      serve_for(random_.below(3000) * 1us);
    }
    // After an MRA, a lost REJ is asked for again only a minute later.
    serve_for(20min);
    for (rdma_cm_id* listener : listeners_) Program::destroy(listener);
  }

  void check() const {
    for (size_t index = 0; const Plan& plan : plans_) {
      const Note note("connection ", index++);
      CHECK_EQ(plan.passive.requests, 1);
      CHECK_EQ(plan.active.rejected, plan.reject ? 1 : 0);
      for (const End& end : {plan.active, plan.passive}) {
        CHECK_EQ(end.established, plan.reject ? 0 : 1);
        CHECK_EQ(end.disconnected, end.established);
      }
    }
    for (const Program& program : programs_) {
      CHECK(program.host.counter("cm_resent") > 0);
      CHECK(program.host.counter("cm_duplicate") > 0);
      CHECK_EQ(program.host.counter("cm_ids"), 0);
      CHECK_EQ(program.host.counter("cm_connections"), 0);
      must(uroce_cm_destroy_event_channel(program.channel));
    }
  }

 private:
  struct Role {
    Plan* plan;
    bool active;
  };

  void begin(Plan& plan) {
    const uint32_t ending = random_.below(3);
    plan = {random_.chance(0.2), ending != 0, ending != 1};
    rdma_cm_id* id = programs_[random_.below(3)].create_id();
    hurry(id);
    roles_[id] = {&plan, true};
    const Address to = programs_[random_.below(3)].address(random_.below(3));
    must(uroce_cm_resolve_addr(id, nullptr, to, 1000));
  }

  void serve_for(Duration duration) {
    const Time end = world_.now() + duration;
    while (world_.now() < end) {
      world_.step(end);
      // Serving one program takes steps of its engine, which may bring it more events.
      for (const Program& program : programs_) {
        while (const std::optional<Seen> seen = program.poll()) serve(program, *seen);
      }
    }
  }

  void serve(const Program& program, const Seen& seen) {
    rdma_cm_id* id = seen.id;
    if (seen.event == RDMA_CM_EVENT_CONNECT_REQUEST) {
      return answer(program, id, plans_.at(seen.private_data.at(0)));
    }
    const auto [plan, active] = roles_.at(id);
    End& end = active ? plan->active : plan->passive;
    const Note note(uroce_cm_event_str(seen.event), ": ", seen.reason);
    CHECK_EQ(seen.status, seen.event == RDMA_CM_EVENT_REJECTED ? 28 : 0);
    switch (seen.event) {
      case RDMA_CM_EVENT_ADDR_RESOLVED:
        return must(uroce_cm_resolve_route(id, 1000));
      case RDMA_CM_EVENT_ROUTE_RESOLVED: {
        const std::vector<uint8_t> index = {static_cast<uint8_t>(plan - plans_.data())};
        const rdma_conn_param param = carrying(index);
        program.create_qp(id);
        return must(uroce_cm_connect(id, &param));
      }
      case RDMA_CM_EVENT_ESTABLISHED:
        ++end.established;
        if (active ? plan->active_hangs_up : plan->passive_hangs_up) must(uroce_cm_disconnect(id));
        return;
      case RDMA_CM_EVENT_DISCONNECTED:
        ++end.disconnected;
        must(uroce_cm_disconnect(id));
        // The rest stay until TIMEWAIT_EXIT, so that a second event would show.
        if (random_.chance(0.3)) Program::destroy(id);
        return;
      case RDMA_CM_EVENT_REJECTED:
        ++end.rejected;
        return Program::destroy(id);
      default:
        CHECK_EQ(seen.event, RDMA_CM_EVENT_TIMEWAIT_EXIT);
        return Program::destroy(id);
    }
  }

  void answer(const Program& program, rdma_cm_id* id, Plan& plan) {
    ++plan.passive.requests;
    roles_[id] = {&plan, false};
    if (plan.reject) return Program::destroy(id);
    program.create_qp(id);
    must(uroce_cm_accept(id, nullptr));
  }

  World world_;
  Random random_;
  std::deque<Program> programs_;
  std::vector<rdma_cm_id*> listeners_;
  std::array<Plan, kConnections> plans_;
  std::map<rdma_cm_id*, Role> roles_;
};

}  // namespace

TEST(under_faults_each_connection_begins_and_ends_once_and_leaves_nothing) {
  for (uint64_t seed = 1; seed <= 40; ++seed) {
    const Note note("seed ", seed);
    Churn churn(seed);
    churn.run();
    churn.check();
  }
}

}  // namespace uroce::test
