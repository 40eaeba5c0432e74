// Reaches each of the device's limits, and sees one past it refused with the limit's name.
// The cases named quick_* are also tests; the others take seconds and up to 5 GiB.
#include <fcntl.h>

#include <cstdio>
#include <numeric>

#include "test/verbs/fixture.h"

namespace uroce::test {
namespace {

using Clock = std::chrono::steady_clock;

constexpr uint32_t kDepth = 32'768;
constexpr uint32_t kSges = 32;
constexpr uint32_t kLongestMessage = 1U << 31;

double seconds_since(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

/// `make` is to give `most` objects, less the `taken` ones, and then no more.
void exhaust(const char* limit, uint32_t most, uint32_t taken, const std::function<void*()>& make) {
  const Clock::time_point start = Clock::now();
  for (uint32_t count = taken; count < most; ++count) must(make());
  const double filling = seconds_since(start);
  refused(make(), ENOMEM, text(limit, " of ", most));
  std::printf("# %s: %u in %.2f s, one more refused in %.0f us\n", limit, most, filling,
              (seconds_since(start) - filling) * 1e6);
}

ibv_qp* try_qp(const Loopback& device, const ibv_qp_cap& cap) {
  ibv_qp_init_attr attr{nullptr, device.cq, device.cq, nullptr, cap, IBV_QPT_RC};
  return uroce_create_qp(device.pd, &attr);
}

ibv_srq* try_srq(const Loopback& device, uint32_t depth, uint32_t sges) {
  ibv_srq_init_attr attr{.attr = {depth, sges}};
  return uroce_create_srq(device.pd, &attr);
}

TEST(quick_qps) {
  const Loopback device;
  const QpPair pair = device.connected_pair();
  exhaust("max_qp", 262'144, 2, [&] { return try_qp(device, {}); });
  post(pair.a, {.opcode = IBV_WR_RDMA_WRITE});
  device.success();
}

TEST(quick_other_objects) {
  const Loopback device;
  ibv_context* context = device.context;
  ibv_ah_attr path = path_to(loopback_address());
  ibv_xrcd_init_attr xrcd{IBV_XRCD_INIT_ATTR_FD | IBV_XRCD_INIT_ATTR_OFLAGS, -1, O_CREAT};
  exhaust("max_pd", 262'144, 1, [&] { return uroce_alloc_pd(context); });
  exhaust("max_srq", 65'536, 0, [&] { return try_srq(device, 1, 1); });
  exhaust("max_ah", 65'536, 0, [&] { return uroce_create_ah(device.pd, &path); });
  exhaust("max_xrcd", 65'536, 0, [&] { return ibv_open_xrcd(context, &xrcd); });
}

TEST(cqs) {
  const Loopback device;
  exhaust("max_cq", 524'288, 1,
          [&] { return uroce_create_cq(device.context, 1, nullptr, nullptr, 0); });
}

TEST(regions_and_windows) {
  uint64_t word = 0;
  const Loopback device;
  exhaust("max_mr", 8'388'608, 0, [&] { return uroce_reg_mr(device.pd, &word, sizeof word, 0); });
  exhaust("max_mw", 4'194'304, 0, [&] { return ibv_alloc_mw(device.pd, IBV_MW_TYPE_2); });
}

TEST(quick_region_size) {
  constexpr uint64_t kLargest = uint64_t{32} << 40;
  constexpr int kAccess = kFullAccess | IBV_ACCESS_ON_DEMAND;
  alignas(8) static std::array<uint8_t, 16> end{1};
  const Loopback device;
  // Only its last bytes need to be mapped.
  const uintptr_t past = reinterpret_cast<uintptr_t>(end.data()) + end.size();
  CHECK(past >= kLargest);
  void* start = reinterpret_cast<void*>(past - kLargest);
  const ibv_mr* mr = device.reg(start, kLargest, kAccess);
  post(device.connected_pair().a,
       {0, IBV_WR_RDMA_WRITE, {sge_of(mr, kLargest - 16, 8)}, remote_of(mr, kLargest - 8)});
  device.success();
  CHECK_EQ(end[8], 1);
  refused(uroce_reg_mr(device.pd, start, kLargest + 1, kAccess), EINVAL, "max_mr_size");
}

TEST(quick_device_memory) {
  const Loopback device;
  ibv_alloc_dm_attr attr{(16 << 20) + 1};
  refused(ibv_alloc_dm(device.context, &attr), EINVAL, "max_dm_size");
  --attr.length;
  must(ibv_alloc_dm(device.context, &attr));
  attr.length = 1;
  refused(ibv_alloc_dm(device.context, &attr), ENOMEM, "max_dm_size");
}

TEST(quick_queue_depths) {
  const Loopback device({}, 2 * kDepth);
  refused(try_qp(device, {kDepth + 1, 1, 1, 1}), EINVAL, "max_send_wr");
  refused(try_qp(device, {1, kDepth + 1, 1, 1}), EINVAL, "max_recv_wr");
  refused(try_srq(device, kDepth + 1, 1), EINVAL, "max_srq_wr");
  for (ibv_srq* srq : {static_cast<ibv_srq*>(nullptr), must(try_srq(device, kDepth, 1))}) {
    const QpPair pair = device.connected_pair({.cap = {kDepth, kDepth, 1, 1}, .srq = srq});
    ibv_recv_wr wr{};
    const auto receive = [&] {
      return srq != nullptr ? ibv_post_srq_recv(srq, &wr, nullptr)
                            : ibv_post_recv(pair.b, &wr, nullptr);
    };
    for (; wr.wr_id < kDepth; ++wr.wr_id) {
      must(receive());
      post(pair.a, {.flags = 0});
    }
    CHECK(receive() == ENOMEM);
    CHECK(try_post(pair.a, {}) == ENOMEM);
    for (uint64_t id = 0; id < kDepth; ++id) CHECK_EQ(device.success().wr_id, id);
  }
}

TEST(quick_cq_entries) {
  constexpr int kEntries = 1'048'575;
  const Loopback device({}, kEntries);
  refused(uroce_create_cq(device.context, kEntries + 1, nullptr, nullptr, 0), EINVAL, "max_cqe");
  refused(uroce_resize_cq(device.cq, kEntries + 1), EINVAL, "max_cqe");
  ibv_qp* qp = device.connected_pair().a;
  move_to(qp, IBV_QPS_ERR);
  for (ibv_recv_wr wr{}; wr.wr_id < kEntries; ++wr.wr_id) must(ibv_post_recv(qp, &wr, nullptr));
  for (uint64_t id = 0; id < kEntries; ++id) {
    ibv_wc wc{};
    CHECK(ibv_poll_cq(device.cq, 1, &wc) == 1);
    CHECK(wc.wr_id == id);
  }
}

TEST(quick_sges_and_inline_data) {
  std::vector<uint8_t> memory = pattern(2048);
  const Loopback device;
  refused(try_qp(device, {1, 1, kSges + 1, 1}), EINVAL, "max_send_sge");
  refused(try_qp(device, {1, 1, 1, kSges + 1}), EINVAL, "max_recv_sge");
  refused(try_srq(device, 1, kSges + 1), EINVAL, "max_sge");
  refused(try_qp(device, {1, 1, 1, 1, 513}), EINVAL, "max_inline_data");
  const QpPair pair = device.connected_pair({.cap = {4, 4, kSges, kSges, 512}});
  const ibv_mr* mr = device.reg(memory.data(), memory.size());
  for (const unsigned flags : {0U, unsigned{IBV_SEND_INLINE}}) {
    const size_t target = flags == 0 ? 512 : 1024;
    std::vector<ibv_sge> from;
    std::vector<ibv_sge> to;
    for (size_t i = kSges; i-- > 0;) {
      from.push_back(sge_of(mr, 16 * i, 16));
      to.push_back(sge_of(mr, target + 16 * i, 16));
    }
    post_receive(pair.b, 0, to);
    post(pair.a, {.sges = from, .flags = flags});
    CHECK_EQ(device.success().byte_len, 512);
    CHECK_EQ(std::memcmp(memory.data(), &memory[target], 512), 0);
  }
}

TEST(quick_reads_in_flight) {
  World world;
  // Congestion control would open its window only as answers come.
  Host& a =
      world.add_host({.device = {.flags = UROCE_DEVICE_NO_CONGESTION_CONTROL, .window = 1024}});
  Host& b = world.add_host();
  QpConfig config{.cap = {256, 1, 1, 1}, .max_dest_rd_atomic = 128, .max_rd_atomic = 128};
  const QpPair pair = connected_pair(a, b, config);
  b.station.limit_bursts(0);
  for (uint64_t id = 0; id <= 128; ++id) {
    post(pair.a, {id, IBV_WR_RDMA_READ, {a.buffer.sge(0, 8)}, b.buffer.remote()});
  }
  world.run_for(100us);
  CHECK_EQ(counter(pair.b, "rx_packets"), 128);
  b.station.limit_bursts(32);
  for (uint64_t id = 0; id <= 128; ++id) a.expect(id);

  move_to(pair.a, IBV_QPS_SQD);
  refused(Transition{{.max_rd_atomic = 129}, IBV_QP_MAX_QP_RD_ATOMIC}.apply(pair.a), EINVAL,
          "max_rd_atomic");
}

TEST(quick_multicast) {
  constexpr uint32_t kGroups = 8192;
  constexpr uint32_t kMembers = 64;
  std::array<uint8_t, kGrh> slot{};
  const Loopback device;
  const auto group = [](uint32_t index) {
    return IpAddress::from_v4(
        {239, 0, static_cast<uint8_t>(index >> 8), static_cast<uint8_t>(index)});
  };
  const auto attach = [&](ibv_qp* qp, uint32_t index) {
    const ibv_gid gid = gid_of(group(index));
    return uroce_attach_mcast(qp, &gid, 0);
  };
  const QpConfig config{.type = IBV_QPT_UD};
  const ibv_mr* mr = device.reg(slot.data(), slot.size());
  for (uint32_t member = 0; member < kMembers; ++member) {
    ibv_qp* qp = device.connected_pair(config).a;
    post_receive(qp, member, {sge_of(mr, 0, kGrh)});
    for (uint32_t index = 0; index < kGroups; ++index) must(attach(qp, index));
  }
  ibv_qp* outsider = device.connected_pair(config).a;
  refused(attach(outsider, 0), ENOMEM, "max_mcast_qp_attach");
  refused(attach(outsider, kGroups), ENOMEM, "max_mcast_grp");
  ibv_ah_attr path = path_to(group(kGroups - 1));
  post(outsider, {.flags = 0, .ah = uroce_create_ah(device.pd, &path), .qp_num = 0xFFFFFF});
  for (uint32_t member = 0; member < kMembers; ++member) CHECK_EQ(device.success().wr_id, member);
}

TEST(quick_gids_and_p_keys) {
  World world;
  Host& host = world.add_host();
  for (uint32_t index = 3; index < 256; ++index) {
    host.station.set_address(index, IpAddress::from_v4({192, 0, 2, static_cast<uint8_t>(index)}));
  }
  for (uint16_t index = 1; index < 16; ++index)
    must(uroce_set_pkey(host.context, index, 0x8000 + index));
  std::vector<ibv_gid_entry> table(257);
  CHECK_EQ(uroce_query_gid_table(host.context, table.data(), table.size(), 0), 256);
  post(connected_pair(host, host, {.pkey_index = 15, .gid = 255}).a, {1, IBV_WR_RDMA_WRITE});
  host.expect(1);
  refused(uroce_query_gid_ex(host.context, 1, 256, table.data(), 0), EINVAL, "below 256");
  refused(uroce_set_pkey(host.context, 16, 0x8001), EINVAL, "below 16");
}

TEST(messages_of_2_gib) {
  const Pages source(kLongestMessage);
  const Pages target(kLongestMessage);
  const Loopback device;
  const ibv_mr* from = device.reg(source.data(), kLongestMessage);
  const ibv_mr* to = device.reg(target.data(), kLongestMessage);
  const std::span words(reinterpret_cast<uint64_t*>(source.data()), kLongestMessage / 8);
  uint64_t first_word = 0;
  for (const auto& [name, opcode, mtu] : {std::tuple{"SEND", IBV_WR_SEND, IBV_MTU_4096},
                                          {"WRITE", IBV_WR_RDMA_WRITE, IBV_MTU_4096},
                                          {"READ at MTU 256", IBV_WR_RDMA_READ, IBV_MTU_256}}) {
    std::iota(words.begin(), words.end(), ++first_word);
    const QpPair pair = device.connected_pair({.mtu = mtu, .psn = 0xFFFF00});
    const bool reads = opcode == IBV_WR_RDMA_READ;
    const Clock::time_point start = Clock::now();
    post_receive(pair.b, 0, {sge_of(to, 0, kLongestMessage)});
    post(
        pair.a,
        {1, opcode, {sge_of(reads ? to : from, 0, kLongestMessage)}, remote_of(reads ? from : to)});
    if (opcode == IBV_WR_SEND) CHECK_EQ(device.success().byte_len, kLongestMessage);
    CHECK_EQ(device.success().wr_id, 1);
    std::printf("# 2 GiB %s: %.2f s\n", name, seconds_since(start));
    CHECK_EQ(std::memcmp(source.data(), target.data(), kLongestMessage), 0);
    CHECK_EQ(counter(pair.a, "retransmitted_packets"), 0);
  }
}

}  // namespace
}  // namespace uroce::test
