// The calls of uroce/port.h, through the shared library and with real QPs.
#include <fcntl.h>
#include <uroce/uroce.h>

#include "test/support/objects.h"
#include "test/unit/pmd/live_port.h"

namespace uroce::pmd {
namespace {

using test::must;

struct Device {
  Device(uint16_t port_id, const char* address) {
    const uroce_port_attr attr{.size = sizeof attr, .address = address, .port_id = port_id};
    context = test::own(uroce_open_device(&attr, nullptr));
    fcntl(context->async_fd, F_SETFL, O_NONBLOCK);
    ibv_pd* pd = must(uroce_alloc_pd(context.get()));
    cq = must(uroce_create_cq(context.get(), 4, nullptr, nullptr, 0));
    ibv_qp_init_attr init{.send_cq = cq, .recv_cq = cq, .cap = {4, 4, 1, 1}, .qp_type = IBV_QPT_RC};
    qp = must(uroce_create_qp(pd, &init));
  }

  [[nodiscard]] IpAddress gid(int index) const {
    ibv_gid found{};
    must(uroce_query_gid(context.get(), 1, index, &found));
    return std::bit_cast<IpAddress>(found);
  }

  void connect(const Device& peer) const {
    ibv_qp_attr attr{.qp_state = IBV_QPS_INIT,
                     .path_mtu = IBV_MTU_1024,
                     .dest_qp_num = peer.qp->qp_num,
                     .qp_access_flags = IBV_ACCESS_REMOTE_WRITE,
                     .port_num = 1,
                     .timeout = 14,
                     .retry_cnt = 7};
    attr.ah_attr = {
        .grh = {std::bit_cast<ibv_gid>(peer.gid(1)), 0, 1, 64}, .is_global = 1, .port_num = 1};
    must(uroce_modify_qp(qp, &attr,
                         IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS));
    attr.qp_state = IBV_QPS_RTR;
    must(uroce_modify_qp(qp, &attr,
                         IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN |
                             IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER));
    attr.qp_state = IBV_QPS_RTS;
    must(uroce_modify_qp(qp, &attr,
                         IBV_QP_STATE | IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT |
                             IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC));
  }

  [[nodiscard]] std::vector<ibv_event_type> take_events() const {
    std::vector<ibv_event_type> types;
    for (ibv_async_event event{}; uroce_get_async_event(context.get(), &event) == 0;) {
      types.push_back(event.event_type);
      uroce_ack_async_event(&event);
    }
    return types;
  }

  test::Owned<ibv_context> context;
  ibv_cq* cq = nullptr;
  ibv_qp* qp = nullptr;
};

struct Connection {
  Connection() {
    a.connect(b);
    b.connect(a);
    CHECK_EQ(write(), IBV_WC_SUCCESS);
  }

  void post() const {
    ibv_send_wr request{.opcode = IBV_WR_RDMA_WRITE, .send_flags = IBV_SEND_SIGNALED};
    ibv_send_wr* bad = nullptr;
    must(ibv_post_send(a.qp, &request, &bad));
  }

  [[nodiscard]] ibv_wc_status complete() const {
    ibv_wc completion{};
    poll_until({}, [&] {
      uroce_poll(b.context.get());
      return ibv_poll_cq(a.cq, 1, &completion) == 1;
    });
    return completion.status;
  }

  [[nodiscard]] ibv_wc_status write() const {
    post();
    return complete();
  }

  Cable cable;
  Device a{cable.ids[0], "192.0.2.1/24"};
  Device b{cable.ids[1], "192.0.2.2/24"};
};

void check_error(int result, int code, std::string_view words) {
  const test::Note note(uroce_last_error());
  CHECK_EQ(result, code);
  CHECK(std::string_view(uroce_last_error()).find(words) != std::string::npos);
}

}  // namespace

TEST(qps_outlive_a_stop_and_a_reset_which_raise_events) {
  const Connection connection;
  ibv_context* context = connection.a.context.get();
  const std::vector down_and_up = {IBV_EVENT_PORT_ERR, IBV_EVENT_PORT_ACTIVE};
  must(uroce_stop_port(context));
  connection.post();
  uroce_poll(context);
  must(uroce_start_port(context));
  CHECK_EQ(connection.complete(), IBV_WC_SUCCESS);
  CHECK(connection.a.take_events() == down_and_up);

  must(uroce_reset_port(context));
  CHECK_EQ(connection.write(), IBV_WC_SUCCESS);
  CHECK(connection.a.take_events() == down_and_up);
}

TEST(a_stopped_port_or_total_loss_fails_a_qp) {
  {
    const Connection connection;
    must(uroce_stop_port(connection.a.context.get()));
    CHECK_EQ(connection.write(), IBV_WC_RETRY_EXC_ERR);
  }
  const Connection connection;
  const uroce_impairment impairment{.size = sizeof impairment, .loss = 1};
  must(uroce_set_impairment(connection.a.context.get(), &impairment));
  connection.post();
  uroce_poll(connection.a.context.get());
  must(uroce_set_impairment(connection.a.context.get(), nullptr));
  CHECK_EQ(connection.complete(), IBV_WC_SUCCESS);
  must(uroce_set_impairment(connection.a.context.get(), &impairment));
  CHECK_EQ(connection.write(), IBV_WC_RETRY_EXC_ERR);
}

TEST(addresses_and_neighbours_change_at_run_time) {
  const Connection connection;
  ibv_context* context = connection.a.context.get();
  must(uroce_add_address(context, "2001:db8::1/64"));
  CHECK_EQ(connection.a.gid(2), ip("2001:db8::1"));
  CHECK(connection.a.take_events() == std::vector{IBV_EVENT_GID_CHANGE});
  must(uroce_remove_address(context, "2001:db8::1"));
  CHECK_EQ(connection.a.gid(2), IpAddress{});

  must(uroce_set_neighbour(context, "192.0.2.2", "02:00:00:00:00:09"));
  connection.post();
  uroce_poll(context);
  must(uroce_set_neighbour(context, "192.0.2.2", nullptr));
  CHECK_EQ(connection.complete(), IBV_WC_SUCCESS);
}

TEST(neighbours_are_listed_in_the_order_of_their_addresses) {
  const Connection connection;
  ibv_context* context = connection.a.context.get();
  CHECK_EQ(connection.write(), IBV_WC_SUCCESS);
  must(uroce_set_neighbour(context, "192.0.2.9", "02:00:00:00:00:09"));
  uroce_next_hop hop{.size = sizeof hop};
  CHECK_EQ(uroce_query_next_hop(context, "192.0.2.7", &hop), EINPROGRESS);
  must(uroce_query_next_hop(context, "192.0.2.2", &hop));

  uroce_neighbour one{.size = sizeof one};
  const auto next = [&](const ibv_gid* after) {
    must(uroce_query_neighbour(context, after, &one));
    return text(std::bit_cast<IpAddress>(one.address), " ", one.state, " ",
                load<MacAddress>(one.mac));
  };
  CHECK_EQ(next(nullptr), text("192.0.2.2 trusted ", load<MacAddress>(hop.mac)));
  CHECK_EQ(next(&one.address), "192.0.2.7 asking 00:00:00:00:00:00");
  CHECK_EQ(next(&one.address), "192.0.2.9 permanent 02:00:00:00:00:09");
  CHECK_EQ(uroce_query_neighbour(context, &one.address, &one), ENOENT);
  check_error(uroce_query_neighbour(context, nullptr, nullptr), EINVAL, "neighbour is NULL");
}

TEST(bad_arguments_are_refused) {
  const Cable cable;
  const auto open = [&](uroce_port_attr attr) {
    attr.size = sizeof attr;
    attr.port_id = cable.ids[0];
    return uroce_open_device(&attr, nullptr) == nullptr ? errno : 0;
  };
  check_error(uroce_open_device(nullptr, nullptr) == nullptr ? errno : 0, EINVAL, "port is NULL");
  check_error(open({.address = "192.0.2.1"}), EINVAL, "prefix length");
  check_error(open({.mac = "ff:ff:ff:ff:ff:ff"}), EINVAL, "single host");
  check_error(open({.pause = 5}), EINVAL, "pause");
  check_error(open({.flags = uint64_t{1} << 40}), EOPNOTSUPP, "flags");
  check_error(open({.pfc_priority = 3}), EINVAL, "needs UROCE_PORT_PFC");
  check_error(open({.flags = UROCE_PORT_PFC, .pfc_priority = 8}), EINVAL, "give 0 to 7");
  check_error(open({.pause = UROCE_PAUSE_TX, .flags = UROCE_PORT_PFC}), EINVAL, "not both");
  check_error(open({.flags = UROCE_PORT_PFC}), EOPNOTSUPP, "cannot turn on PFC");
  check_error(open({.mtu = 1500, .interface = "nothing0"}), EINVAL, "cannot set an MTU");
  check_error(open({.address = "192.0.2.1/24,192.0.2.1/24"}), EEXIST, "already has");

  const Device device(cable.ids[0], "192.0.2.1/24");
  ibv_context* context = device.context.get();
  check_error(uroce_stop_port(nullptr), EINVAL, "NULL");
  check_error(uroce_add_address(context, nullptr), EINVAL, "NULL");
  check_error(uroce_remove_address(context, "192.0.2.9"), EADDRNOTAVAIL, "192.0.2.9");
  check_error(uroce_set_neighbour(context, "192.0.2.1", "02:00:00:00:00:09"), EINVAL, "own");
  const uroce_impairment unsized{};
  check_error(uroce_set_impairment(context, &unsized), EINVAL, "size");
}

}  // namespace uroce::pmd
