// A program of its own, as it replaces the allocator: to count bytes, and to run out of them.
#include <cstdio>

#include "test/support/descriptors.h"
#include "test/support/heap.h"
#include "test/verbs/fixture.h"

namespace uroce::test {
namespace {

/// The heap that each of many connected RC QPs takes. Their queues come from elsewhere.
int64_t cost_of_idle_qp(uint8_t read_depth, uint64_t send_ops = 0) {
  constexpr int64_t kPairs = 2048;
  const Loopback device;
  ibv_parent_domain_init_attr attr{
      .pd = device.pd,
      .comp_mask = IBV_PARENT_DOMAIN_INIT_ATTR_ALLOCATORS,
      .alloc = [](ibv_pd*, void*, size_t size, size_t to,
                  uint64_t) { return std::aligned_alloc(to, size); },
      .free = [](ibv_pd*, void*, void* queues, uint64_t) { std::free(queues); }};
  const QpConfig config{.cap = {1, 1, 1, 1},
                        .send_ops = send_ops,
                        .pd = must(ibv_alloc_parent_domain(device.context, &attr)),
                        .max_dest_rd_atomic = read_depth};
  const int64_t before = heap::bytes();
  for (int64_t i = 0; i < kPairs; ++i) {
    post(device.connected_pair(config).a, {.opcode = IBV_WR_RDMA_WRITE});
    device.success();
  }
  return (heap::bytes() - before) / (2 * kPairs);
}

TEST(an_idle_rc_qp_costs_at_most_1_kib_beside_its_queues) {
  const int64_t cost = cost_of_idle_qp(0);
  std::printf(
      "# an idle RC QP: %ld bytes, and %ld for each place in its queue of READs to answer\n", cost,
      (cost_of_idle_qp(16) - cost) / 16);
  std::printf("# with the table of ibv_wr_* functions: %ld bytes\n",
              cost_of_idle_qp(0, IBV_QP_EX_WITH_SEND));
  CHECK(cost <= 1024);
}

TEST(the_data_path_allocates_nothing) {
  std::vector<uint8_t> memory(16'384);
  const Loopback device;
  const ibv_mr* mr = device.reg(memory.data(), memory.size());
  const QpPair pair = device.connected_pair();
  for (const ibv_wr_opcode opcode : {IBV_WR_SEND, IBV_WR_RDMA_WRITE, IBV_WR_RDMA_READ}) {
    post_receive(pair.b, 0, {sge_of(mr, 8192, 8192)});
    Request request{0, opcode, {sge_of(mr, 0, 8192)}, remote_of(mr, 8192)};
    ibv_send_wr wr = work_request(request);
    const int64_t before = heap::allocations();
    must(ibv_post_send(pair.a, &wr, nullptr));
    while (device.success().opcode == IBV_WC_RECV) {
    }
    CHECK_EQ(heap::allocations(), before);
  }
}

/// Makes one of everything. A verb that fails must say ENOMEM, and work when it is tried again.
class Setup {
 public:
  explicit Setup(ibv_context* context) : context_(context) {}

  void run(int xrcd_file) {
    ibv_pd* pd = make(uroce_alloc_pd, context_);
    ibv_td_init_attr td{};
    ibv_parent_domain_init_attr parent{pd, make(ibv_alloc_td, context_, &td)};
    make(ibv_alloc_parent_domain, context_, &parent);
    ibv_cq* cq =
        make(uroce_create_cq, context_, 4, nullptr, make(uroce_create_comp_channel, context_), 0);
    call(uroce_resize_cq, cq, 64);
    make_memory(pd);

    ibv_xrcd_init_attr xrcd{IBV_XRCD_INIT_ATTR_FD | IBV_XRCD_INIT_ATTR_OFLAGS, xrcd_file,
                            O_CREAT | O_EXCL};
    ibv_srq_init_attr_ex srq{nullptr,
                             {4, 1},
                             IBV_SRQ_INIT_ATTR_TYPE | IBV_SRQ_INIT_ATTR_PD |
                                 IBV_SRQ_INIT_ATTR_XRCD | IBV_SRQ_INIT_ATTR_CQ,
                             IBV_SRQT_XRC,
                             pd,
                             make(ibv_open_xrcd, context_, &xrcd),
                             cq};
    ibv_srq_attr deeper{16};
    call(uroce_modify_srq, make(uroce_create_srq_ex, context_, &srq), &deeper, IBV_SRQ_MAX_WR);
    make_qps(pd, cq);

    const uroce_limits used = use_of(context_);
    CHECK(used.pd == 2);
    CHECK(used.cq == 1);
    CHECK(used.mr == 2);
    CHECK(used.mw == 1);
    CHECK(used.dm_size == 64);
    CHECK(used.xrcd == 1);
    CHECK(used.srq == 1);
    CHECK(used.qp == 2);
    CHECK(used.ah == 1);
    CHECK(used.mcast_grp == 1);
  }

 private:
  template <class Verb, class... Arguments>
  static std::invoke_result_t<Verb, Arguments...> make(Verb verb, Arguments... arguments) {
    if (auto* made = verb(arguments...)) return made;
    refused(errno, ENOMEM, "memory");
    return must(verb(arguments...));
  }

  template <class Verb, class... Arguments>
  static void call(Verb verb, Arguments... arguments) {
    const int error = verb(arguments...);
    if (error == 0) return;
    refused(error, ENOMEM, "memory");
    must(verb(arguments...));
  }

  void make_memory(ibv_pd* pd) {
    static uint64_t word;
    make(uroce_reg_mr, pd, &word, sizeof word, kFullAccess);
    make(ibv_alloc_mw, pd, IBV_MW_TYPE_2);
    ibv_alloc_dm_attr dm{64};
    make(ibv_reg_dm_mr, pd, make(ibv_alloc_dm, context_, &dm), 0, 64, IBV_ACCESS_ZERO_BASED);
  }

  static void make_qps(ibv_pd* pd, ibv_cq* cq) {
    ibv_qp_init_attr attr{nullptr, cq, cq, nullptr, {4, 4, 1, 1}, IBV_QPT_RC};
    ibv_qp* rc = make(uroce_create_qp, pd, &attr);
    Transition rtr = to_rtr({}, {loopback_address(), rc->qp_num});
    rtr.attr.alt_ah_attr = rtr.attr.ah_attr;
    rtr.attr.alt_port_num = 1;
    rtr.mask |= IBV_QP_ALT_PATH;
    for (Transition move : {to_init({}), rtr, to_rts({})}) {
      call(uroce_modify_qp, rc, &move.attr, move.mask);
    }
    make(uroce_create_ah, pd, &rtr.attr.ah_attr);
    attr.qp_type = IBV_QPT_UD;
    const ibv_gid group = gid_of(IpAddress::from_v4({239, 0, 0, 1}));
    call(uroce_attach_mcast, make(uroce_create_qp, pd, &attr), &group, 0);
  }

  ibv_context* context_;
};

void open_and_set_up(int xrcd_file) {
  Owned<ibv_context> device;
  try {
    device = open_loopback();
  } catch (const std::bad_alloc&) {
    return;
  }
  Setup(device.get()).run(xrcd_file);
}

TEST(each_failed_allocation_at_set_up_is_an_error_and_leaks_nothing) {
  const std::unique_ptr<FILE, int (*)(FILE*)> file(tmpfile(), fclose);
  // The first run also makes what the library keeps for good.
  open_and_set_up(fileno(file.get()));
  const int descriptors = open_descriptors();
  for (int64_t successes = 0;; ++successes) {
    const Note note("allocation ", successes);
    const int64_t before = heap::bytes();
    static int64_t successes_left;
    successes_left = successes;
    heap::set_failure([] { return successes_left-- == 0; });
    open_and_set_up(fileno(file.get()));
    heap::set_failure(nullptr);
    const bool one_failed = successes_left < 0;
    CHECK_EQ(heap::bytes(), before);
    CHECK_EQ(open_descriptors(), descriptors);
    if (one_failed) continue;
    std::printf("# each of %ld allocations has failed once\n", successes);
    CHECK(successes > 20);
    return;
  }
}

}  // namespace
}  // namespace uroce::test
