// Two devices exchange honest traffic on QPs of any type. The input posts their work, moves the
// clock, decides the fate of their frames, and slips in frames of its own.
#include "roce/wire/packet.h"
#include "test/fuzz/forgery.h"
#include "test/fuzz/target.h"
#include "test/support/world.h"

namespace uroce::fuzz {
namespace {

using namespace std::chrono_literals;

test::HostConfig some_host(Input& input) {
  test::HostConfig config{.buffer_size = 8, .cq_entries = 64};
  const uint8_t bits = input.number();
  if ((bits & 3) == 3) config.device.flags |= UROCE_DEVICE_TEXTBOOK_RECOVERY;
  if ((bits & 12) == 12) config.device.flags |= UROCE_DEVICE_NO_CONGESTION_CONTROL;
  if ((bits & 16) != 0) config.device.flags |= UROCE_DEVICE_KEEPS_POLLING;
  if ((bits & 32) != 0) config.station.vlan_id = 5;
  config.station.strips_vlan = (bits & 64) != 0;
  config.device.window = (bits & 128) != 0 ? 8 : 0;
  return config;
}

// Every retry count is finite, so each request must end in a completion of some kind.
test::QpConfig some_qp(Input& input) {
  return {.type = input.pick({IBV_QPT_RC, IBV_QPT_RC, IBV_QPT_RC, IBV_QPT_RC, IBV_QPT_UC,
                              IBV_QPT_UD, IBV_QPT_XRC_SEND}),
          .gid = input.pick({test::kIpv4Gid, test::kIpv6Gid}),
          .mtu = input.one_in(16) ? IBV_MTU_4096 : IBV_MTU_256,
          .max_dest_rd_atomic = input.pick<uint8_t>({4, 4, 16, 16, 3, 1, 0}),
          .min_rnr_timer = 1,
          .psn = 0xFFFFF0,
          .timeout = 8,
          .retry_cnt = input.pick<uint8_t>({7, 7, 1, 0}),
          .rnr_retry = input.pick<uint8_t>({6, 6, 0}),
          .max_rd_atomic = input.pick<uint8_t>({4, 4, 1})};
}

test::QpConfig opposite(test::QpConfig config) {
  if (config.type == IBV_QPT_XRC_SEND) config.type = IBV_QPT_XRC_RECV;
  return config;
}

class Traffic {
 public:
  explicit Traffic(Input input)
      : input_(input),
        host_(some_host(input_)),
        qp_(some_qp(input_)),
        a_(world_.add_host(host_), qp_, input_.one_in(4)),
        b_(world_.add_host(host_), opposite(qp_), input_.one_in(4)) {
    world_.set_poll_interval(input_.pick<Duration>({200ns, 2us}));
    world_.fabric().set_filter(
        [this](test::Station& /*sender*/, test::Frame& frame) { return fate_of(frame); });
    reconnect();
  }

  void run() {
    while (!input_.empty()) input_.flag() ? act(a_, b_) : act(b_, a_);
    fates_.clear();
    world_.fabric().release_held();
    settle();
    for (End* end : {&a_, &b_}) end->flush();
    for (End* end : {&a_, &b_}) end->memory.check();
    for (End* end : {&a_, &b_}) end->host.close();
  }

 private:
  void reconnect() {
    a_.connect(b_);
    b_.connect(a_, input_.one_in(8) ? IBV_QPS_RTR : IBV_QPS_RTS);
    for (End* end : {&a_, &b_}) end->post_receive(input_);
  }

  void act(End& end, End& peer) {
    const uint32_t action = input_.below(32);
    if (action < 9) {
      for (test::Frame& frame : forge_message(input_, end, peer)) {
        end.host.station.inject(std::move(frame));
      }
    } else if (action < 16) {
      end.post_request(input_, peer);
    } else if (action < 18) {
      end.post_receive(input_);
    } else if (action < 21) {
      fates_.insert(fates_.end(), input_.below(6), 0);
      fates_.insert(fates_.end(), 1 + input_.below(3), input_.below(8));
    } else if (action < 22) {
      world_.fabric().release_held();
    } else if (action < 23) {
      end.disturb(input_, peer);
    } else if (action < 25) {
      if (test::state_of(end.qp) == IBV_QPS_ERR) reconnect();
    } else {
      run_for(input_.duration(action == 31 ? 31 : 15));
    }
  }

  test::Fate fate_of(test::Frame& frame) {
    wire::Packet packet;
    CHECK_EQ(wire::parse(frame, packet), wire::Verdict::good);
    if (fates_.empty()) return test::Fate::pass;
    const uint8_t fate = fates_.front();
    fates_.pop_front();
    if (fate == 1) tamper(input_, frame, 112);
    if (fate == 2) test::mark_congestion(frame);
    if (fate == 3)
      world_.fabric().owner_of(packet.destination())->inject(frame, input_.duration(18));
    if (fate == 4) return test::Fate::hold;
    return fate > 4 ? test::Fate::drop : test::Fate::pass;
  }

  void run_for(Duration duration) {
    const Time end = world_.now() + duration;
    for (int steps = 0; steps < 200 && world_.now() < end; ++steps) world_.step(end);
    a_.reap();
    b_.reap();
  }

  /// Whatever came before, a quiet wire lets every request end.
  void settle() {
    const Time end = world_.now() + 600s;
    for (int rounds = 0; a_.is_busy() || b_.is_busy(); ++rounds) {
      CHECK(rounds < 1000);
      CHECK(world_.now() < end);
      run_for(1s);
    }
  }

  Input input_;
  test::HostConfig host_;
  test::QpConfig qp_;
  test::World world_;
  End a_;
  End b_;
  /// Of the next frames that the devices send.
  std::deque<uint8_t> fates_;
};

[[maybe_unused]] const bool kFramesAdded =
    add_target("frames", {[](Input input) { Traffic(input).run(); }, random_seed});

}  // namespace
}  // namespace uroce::fuzz
