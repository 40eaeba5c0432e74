// What holds what: objects in use, and thread and parent domains.
#include <map>

#include "test/support/descriptors.h"
#include "test/verbs/fixture.h"

namespace uroce::test {
namespace {

TEST(each_user_keeps_a_pd_busy) {
  const TwoHosts net;
  Host& host = net.a;
  ibv_pd* pd = must(uroce_alloc_pd(host.context));
  const auto holds = [&](auto* user) {
    const auto owned = own(user);
    refused(uroce_dealloc_pd(pd), EBUSY, "PD");
  };
  ibv_srq_init_attr srq{.attr = {1, 1}};
  ibv_ah_attr path = path_to(net.b.station.address());
  ibv_parent_domain_init_attr parent{.pd = pd};
  holds(uroce_reg_mr(pd, host.buffer.bytes.data(), 8, 0));
  holds(ibv_alloc_null_mr(pd));
  holds(ibv_alloc_mw(pd, IBV_MW_TYPE_1));
  holds(create_qp(host, {.pd = pd}));
  holds(uroce_create_srq(pd, &srq));
  holds(uroce_create_ah(pd, &path));
  holds(ibv_alloc_parent_domain(host.context, &parent));
  must(uroce_dealloc_pd(pd));
}

TEST(a_refused_destroy_harms_nothing) {
  const TwoHosts net;
  Host& b = net.b;
  ibv_comp_channel* channel = must(uroce_create_comp_channel(b.context));
  ibv_cq* receives = must(uroce_create_cq(b.context, 4, nullptr, channel, 0));
  ibv_srq* srq = b.create_srq();
  const QpPair pair = connected_pair(net.a, {}, b, {.recv_cq = receives, .srq = srq});
  post_receive(srq, 1, {b.buffer.sge(0, 8)});
  refused(uroce_destroy_comp_channel(channel), EBUSY, "CQs");
  refused(uroce_destroy_cq(receives), EBUSY, "QPs");
  refused(uroce_destroy_cq(b.cq), EBUSY, "QPs");
  refused(uroce_destroy_srq(srq), EBUSY, "QPs");
  refused(uroce_dealloc_pd(b.pd), EBUSY, "PD");

  must(ibv_req_notify_cq(receives, 0));
  post(pair.a, {.sges = {net.a.buffer.sge(0, 8)}});
  b.expect(1, IBV_WC_SUCCESS, receives);
  CHECK(is_readable(channel->fd));
  must(uroce_destroy_qp(pair.b));
  must(uroce_destroy_srq(srq));
  must(uroce_destroy_cq(receives));
  must(uroce_destroy_comp_channel(channel));
}

TEST(xrc_objects_keep_their_domain_and_cq_busy) {
  const TwoHosts net;
  ibv_srq* srq = net.a.create_xrc_srq();
  refused(uroce_destroy_cq(net.a.cq), EBUSY, "SRQs");
  refused(ibv_close_xrcd(net.a.xrcd()), EBUSY, "XRC domain");
  must(uroce_destroy_srq(srq));
  ibv_qp* qp = create_qp(net.a, {.type = IBV_QPT_XRC_RECV});
  refused(ibv_close_xrcd(net.a.xrcd()), EBUSY, "XRC domain");
  must(uroce_destroy_qp(qp));
  must(ibv_close_xrcd(net.a.xrcd()));
}

TEST(a_parent_domain_protects_as_its_pd_and_holds_its_thread_domain) {
  const TwoHosts net;
  ibv_td_init_attr td_attr{};
  ibv_td* td = must(ibv_alloc_td(net.a.context, &td_attr));
  ibv_parent_domain_init_attr attr{net.a.pd, td};
  ibv_pd* parent = must(ibv_alloc_parent_domain(net.a.context, &attr));
  refused(ibv_dealloc_td(td), EBUSY, "parent domains");
  const QpPair pair = connected_pair(net.a, {.pd = parent}, net.b, {});
  post(pair.a, {1, IBV_WR_RDMA_WRITE, {net.a.buffer.sge(0, 8)}, net.b.buffer.remote()});
  net.a.expect(1);
  must(uroce_destroy_qp(pair.a));
  must(uroce_dealloc_pd(parent));

  refused(ibv_alloc_parent_domain(net.b.context, &attr), EINVAL, "another context");
  attr.comp_mask = IBV_PARENT_DOMAIN_INIT_ATTR_ALLOCATORS;
  refused(ibv_alloc_parent_domain(net.a.context, &attr), EINVAL, "alloc");
  td_attr.comp_mask = 1;
  refused(ibv_alloc_td(net.a.context, &td_attr), EOPNOTSUPP, "comp_mask");
  must(ibv_dealloc_td(td));
}

struct Supplier {
  static void* allocate(ibv_pd* /*pd*/, void* self, size_t size, size_t alignment,
                        uint64_t /*type*/) {
    auto& supplier = *static_cast<Supplier*>(self);
    if (supplier.answer) return *supplier.answer;
    void* memory = std::memset(std::aligned_alloc(alignment, size), 0, size);
    supplier.lent[memory] = size;
    return memory;
  }
  static void release(ibv_pd* /*pd*/, void* self, void* memory, uint64_t /*type*/) {
    if (static_cast<Supplier*>(self)->lent.erase(memory) == 0) std::abort();
    std::free(memory);
  }

  [[nodiscard]] bool all_were_written() const {
    return std::ranges::all_of(lent, [](const auto& loan) {
      const Bytes bytes(static_cast<const uint8_t*>(loan.first), loan.second);
      return std::ranges::any_of(bytes, [](uint8_t byte) { return byte != 0; });
    });
  }

  std::map<void*, size_t> lent;
  std::optional<void*> answer;
};

TEST(a_parent_domain_supplies_the_memory_of_queues) {
  Supplier supplier;
  const TwoHosts net;
  Host& a = net.a;
  ibv_parent_domain_init_attr attr{
      a.pd,
      nullptr,
      IBV_PARENT_DOMAIN_INIT_ATTR_ALLOCATORS | IBV_PARENT_DOMAIN_INIT_ATTR_PD_CONTEXT,
      Supplier::allocate,
      Supplier::release,
      &supplier};
  ibv_pd* parent = must(ibv_alloc_parent_domain(a.context, &attr));
  ibv_cq_init_attr_ex cq_attr{
      .cqe = 4, .comp_mask = IBV_CQ_INIT_ATTR_MASK_PD, .parent_domain = parent};
  ibv_cq* cq = ibv_cq_ex_to_cq(must(ibv_create_cq_ex(a.context, &cq_attr)));
  ibv_srq_init_attr srq_attr{.attr = {4, 1}};
  ibv_srq* srq = must(uroce_create_srq(parent, &srq_attr));
  const QpPair pair = connected_pair(a, {.pd = parent, .recv_cq = cq, .srq = srq}, net.b, {});
  must(uroce_resize_cq(cq, 64));
  post_receive(srq, 1);
  post(pair.b, {});
  a.expect(1, IBV_WC_SUCCESS, cq);
  post(pair.a, {.id = 2, .opcode = IBV_WR_RDMA_WRITE});
  a.expect(2);
  CHECK(supplier.lent.size() == 3);
  CHECK(supplier.all_were_written());

  supplier.answer = nullptr;
  refused(uroce_create_srq(parent, &srq_attr), ENOMEM, "allocator");
  refused(uroce_resize_cq(cq, 128), ENOMEM, "allocator");
  supplier.answer = IBV_ALLOCATOR_USE_DEFAULT;
  must(uroce_resize_cq(cq, 128));
  CHECK_EQ(supplier.lent.size(), 2);
  a.close();
  CHECK(supplier.lent.empty());
}

}  // namespace
}  // namespace uroce::test
