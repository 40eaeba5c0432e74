#include <atomic>
#include <fstream>
#include <future>
#include <thread>

#include "lib/device/device.h"
#include "roce/base/random.h"
#include "test/verbs/fixture.h"

namespace uroce::test {
namespace {

constexpr size_t kThreads = 3;

/// Runs `work(index)` on each of the threads, and passes their failures on.
void in_threads(const std::function<void(size_t)>& work) {
  std::array<std::future<void>, kThreads> all;
  for (size_t i = 0; i < all.size(); ++i) all[i] = std::async(std::launch::async, work, i);
  for (auto& done : all) done.get();
}

/// Keeps the engine at work beside the test's own thread.
std::jthread poll_in_background(const Loopback& device) {
  return std::jthread([&device](const std::stop_token& stop) {
    while (!stop.stop_requested()) {
      if (uroce_poll(device.context) == 0) std::this_thread::yield();
    }
  });
}

TEST(threads_share_a_qp_an_srq_and_a_cq) {
  constexpr uint32_t kEach = 1000;
  const Loopback device;
  ibv_srq_init_attr attr{.attr = {64, 1}};
  ibv_srq* srq = must(uroce_create_srq(device.pd, &attr));
  const QpPair pair = device.connected_pair({.srq = srq});
  std::vector<std::atomic<int>> sent(kThreads * kEach);
  std::vector<std::atomic<int>> arrived(sent.size());

  in_threads([&](size_t thread) {
    for (uint32_t id = thread * kEach; id < (thread + 1) * kEach; ++id) {
      post_receive(srq, 0);
      post(pair.a, {.id = id, .opcode = IBV_WR_SEND_WITH_IMM, .immediate = id});
      for (const ibv_wc& wc : {device.success(), device.success()}) {
        ++(wc.opcode == IBV_WC_SEND ? sent.at(wc.wr_id) : arrived.at(wc.imm_data));
      }
    }
  });
  for (size_t id = 0; id < sent.size(); ++id) {
    CHECK_EQ(sent[id].load(), 1);
    CHECK_EQ(arrived[id].load(), 1);
  }
}

bool is_asleep(pid_t thread) {
  std::string line;
  std::getline(std::ifstream("/proc/self/task/" + std::to_string(thread) + "/stat"), line);
  return line.find(") S ") != std::string::npos;
}

bool fall_asleep(std::span<const std::atomic<pid_t>> threads) {
  for (int tries = 0; tries < 2000; ++tries) {
    std::this_thread::sleep_for(10ms);
    if (std::ranges::all_of(threads, is_asleep)) return true;
  }
  return false;
}

// If they spun, a program would crawl whenever there are more busy threads than cores.
TEST(control_verbs_that_wait_for_the_device_sleep) {
  const Loopback device;
  std::array<std::atomic<pid_t>, kThreads> threads{};
  auto owner = lib::Device::of(device.context).lock();
  auto done = std::async(std::launch::async, in_threads, [&](size_t index) {
    threads[index] = gettid();
    must(uroce_dealloc_pd(must(uroce_alloc_pd(device.context))));
  });
  const bool all_sleep = fall_asleep(threads);
  owner.unlock();
  done.get();
  CHECK(all_sleep);
}

// The engine stands still until each thread with a ticket has been scheduled.
TEST(one_control_verb_at_most_waits_ahead_of_an_engines_poller) {
  const Loopback loopback;
  lib::Device& device = lib::Device::of(loopback.context);
  std::array<std::atomic<pid_t>, kThreads> threads{};
  size_t verbs_run = 0;
  auto owner = device.lock();
  auto done = std::async(std::launch::async, in_threads, [&](size_t index) {
    threads[index] = gettid();
    const auto held = device.lock();
    ++verbs_run;
  });
  const bool verbs_wait = fall_asleep(threads);
  std::atomic<pid_t> poller = 0;
  auto verbs_ahead = std::async(std::launch::async, [&] {
    poller = gettid();
    const std::lock_guard held(device.engines().front()->lock);
    return verbs_run;
  });
  const bool poller_waits = fall_asleep({&poller, 1});
  owner.unlock();
  done.get();
  CHECK(verbs_wait);
  CHECK(poller_waits);
  CHECK(verbs_ahead.get() <= 1);
}

TEST(threads_with_their_own_thread_domains_share_a_device) {
  constexpr uint64_t kEach = 1000;
  std::array<uint64_t, 1 + kThreads> words{};
  const Loopback device;
  const ibv_mr* mr = device.reg(words.data(), sizeof words);

  in_threads([&](size_t thread) {
    ibv_td_init_attr td_attr{};
    ibv_parent_domain_init_attr parent_attr{device.pd,
                                            must(ibv_alloc_td(device.context, &td_attr))};
    ibv_pd* parent = must(ibv_alloc_parent_domain(device.context, &parent_attr));
    ibv_cq_init_attr_ex cq_attr{
        .cqe = 8, .comp_mask = IBV_CQ_INIT_ATTR_MASK_PD, .parent_domain = parent};
    ibv_cq* cq = ibv_cq_ex_to_cq(must(ibv_create_cq_ex(device.context, &cq_attr)));
    const QpPair pair = device.connected_pair({.pd = parent, .send_cq = cq});
    for (uint64_t i = 0; i < kEach; ++i) {
      post(pair.a, {.opcode = IBV_WR_ATOMIC_FETCH_AND_ADD,
                    .sges = {sge_of(mr, 8 + 8 * thread, 8)},
                    .remote = remote_of(mr),
                    .compare_add = 1});
      device.success(cq);
    }
  });
  CHECK_EQ(words[0], kThreads * kEach);
}

TEST(a_thread_waits_for_a_completion_event_and_drives_the_engine) {
  const Loopback device;
  ibv_comp_channel* channel = must(uroce_create_comp_channel(device.context));
  ibv_cq* cq = must(uroce_create_cq(device.context, 8, nullptr, channel, 0));
  const QpPair pair = device.connected_pair({.recv_cq = cq});
  for (uint64_t id = 0; id < 20; ++id) {
    post_receive(pair.b, id);
    must(ibv_req_notify_cq(cq, 0));
    auto waiter = std::async(std::launch::async, [&] {
      ibv_cq* fired = nullptr;
      void* cq_context = nullptr;
      must(uroce_get_cq_event(channel, &fired, &cq_context));
      uroce_ack_cq_events(fired, 1);
      return device.success(fired).wr_id;
    });
    post(pair.a, {.flags = 0});
    CHECK_EQ(waiter.get(), id);
  }
}

TEST(destroying_waits_until_the_objects_events_are_acknowledged) {
  const Loopback device;
  ibv_srq_init_attr attr{.attr = {4, 1}};
  const QpPair pair = device.connected_pair({.srq = must(uroce_create_srq(device.pd, &attr))});
  move_to(pair.a, IBV_QPS_ERR);
  ibv_async_event event{};
  must(uroce_get_async_event(device.context, &event));

  auto destroyed = std::async(std::launch::async, uroce_destroy_qp, pair.a);
  const bool waited = destroyed.wait_for(20ms) == std::future_status::timeout;
  CHECK(waited);
  uroce_ack_async_event(&event);
  CHECK_EQ(destroyed.get(), 0);
}

// The request of two pieces keeps the engine in its turn while the plain ones behind it are posted.
TEST(requests_that_are_posted_during_the_engines_turn_are_sent_once) {
  constexpr uint32_t kPiece = 1024;
  constexpr uint64_t kPerRound = 8;
  std::vector<uint8_t> memory(4 * kPiece);
  const Loopback device;
  const ibv_mr* mr = device.reg(memory.data(), memory.size());
  const QpPair pair = device.connected_pair({.mtu = IBV_MTU_256});
  const std::jthread poller = poll_in_background(device);

  const ibv_sge piece = sge_of(mr, 2 * kPiece, kPiece);
  for (uint64_t first = 0; first < 20000 * kPerRound; first += kPerRound) {
    for (uint64_t id = first; id < first + kPerRound; ++id) {
      post(pair.a, {.id = id,
                    .opcode = IBV_WR_RDMA_WRITE,
                    .sges = std::vector(id == first ? 2 : 1, piece),
                    .remote = remote_of(mr)});
    }
    for (uint64_t id = first; id < first + kPerRound; ++id) CHECK_EQ(device.success().wr_id, id);
  }
}

TEST(a_mix_of_requests_completes_in_order_while_another_thread_polls) {
  constexpr uint64_t kRequests = 50'000;
  constexpr uint64_t kDepth = 16;
  constexpr uint32_t kPiece = 600;
  // UC has the first three.
  constexpr std::array kOpcodes{IBV_WR_SEND_WITH_IMM, IBV_WR_RDMA_WRITE_WITH_IMM, IBV_WR_RDMA_WRITE,
                                IBV_WR_RDMA_READ};
  std::vector<uint8_t> memory(4 * kPiece);
  const Loopback device;
  const ibv_mr* mr = device.reg(memory.data(), memory.size());
  ibv_cq* arrivals = must(uroce_create_cq(device.context, 2 * kDepth, nullptr, nullptr, 0));
  const std::jthread poller = poll_in_background(device);
  Random random(1);

  for (const ibv_qp_type type : {IBV_QPT_RC, IBV_QPT_UC}) {
    const QpPair pair = device.connected_pair(
        {.type = type, .cap = {kDepth, kDepth, 2, 1}, .recv_cq = arrivals, .mtu = IBV_MTU_256});
    std::array<bool, kDepth> is_received{};
    for (uint64_t id = 0; id < kRequests + kDepth; ++id) {
      if (id >= kDepth) {
        CHECK_EQ(device.success().wr_id, id - kDepth);
        if (is_received[id % kDepth]) {
          const ibv_wc wc = device.success(arrivals);
          CHECK(wc.wr_id == id - kDepth);
          CHECK(wc.imm_data == wc.wr_id);
        }
      }
      if (id >= kRequests) continue;
      const uint32_t choice = random.below(type == IBV_QPT_RC ? 4 : 3);
      is_received[id % kDepth] = choice < 2;
      if (choice < 2) post_receive(pair.b, id, {sge_of(mr, 0, 2 * kPiece)});
      const ibv_sge piece = sge_of(mr, 2 * kPiece, random.chance(0.5) ? 8 : kPiece);
      post(pair.a, {.id = id,
                    .opcode = kOpcodes[choice],
                    .sges = std::vector(1 + random.below(2), piece),
                    .remote = remote_of(mr),
                    .immediate = static_cast<uint32_t>(id)});
    }
  }
}

TEST(requests_that_are_posted_as_the_qp_fails_complete_once) {
  constexpr uint64_t kRequests = 32;
  std::vector<uint8_t> memory(16);
  const Loopback device;
  const ibv_mr* mr = device.reg(memory.data(), memory.size());
  const std::jthread poller = poll_in_background(device);

  for (uint64_t round = 0; round < 1000; ++round) {
    const QpPair pair = device.connected_pair();
    const uint64_t bad = round % kRequests;
    for (uint64_t id = 0; id < kRequests; ++id) {
      post(pair.a, {.id = id,
                    .opcode = IBV_WR_RDMA_WRITE,
                    .sges = {sge_of(mr, 8, 8)},
                    .remote = remote_of(mr, id == bad ? memory.size() : 0)});
    }
    for (uint64_t id = 0; id < kRequests; ++id) {
      const ibv_wc wc = device.completion();
      CHECK(wc.wr_id == id);
      CHECK((wc.status == IBV_WC_SUCCESS) == (id < bad));
    }
    must(uroce_destroy_qp(pair.a));
    must(uroce_destroy_qp(pair.b));
  }
}

// Under a sanitizer, a late access to the freed memory is a failure too.
TEST(memory_is_left_alone_once_deregistered_while_another_thread_polls) {
  constexpr uint32_t kSize = 64 * 1024;
  std::vector<uint8_t> source = pattern(kSize);
  const Loopback device;
  const ibv_mr* from = device.reg(source.data(), kSize);
  const std::jthread poller = poll_in_background(device);

  for (int round = 0; round < 20; ++round) {
    std::vector<uint8_t> target(kSize);
    ibv_mr* to = device.reg(target.data(), kSize);
    const QpPair pair = device.connected_pair({.mtu = IBV_MTU_256});
    for (int i = 0; i < 64; ++i) {
      post(
          pair.a,
          {.opcode = IBV_WR_RDMA_WRITE, .sges = {sge_of(from, 0, kSize)}, .remote = remote_of(to)});
    }
    device.success();
    must(uroce_dereg_mr(to));
    std::ranges::fill(target, 0);
    while (status_of(pair.a).waiting_for != std::string_view("nothing") &&
           state_of(pair.a) != IBV_QPS_ERR) {
      uroce_poll(device.context);
    }
    CHECK_EQ(std::ranges::count(target, 0), kSize);
    must(uroce_destroy_qp(pair.a));
    must(uroce_destroy_qp(pair.b));
  }
}

}  // namespace
}  // namespace uroce::test
