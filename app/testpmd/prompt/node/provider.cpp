#include "app/testpmd/prompt/node/provider.h"

#include <cstring>

#include "app/testpmd/base/verbs.h"
#include "app/testpmd/prompt/language/words.h"
#include "roce/base/error.h"

namespace uroce::testpmd::prompt {
namespace {

constexpr Provider kUroce{
    uroce_query_device,
    uroce_query_port,
    uroce_query_gid_table,
    uroce_get_async_event,
    uroce_ack_async_event,
    uroce_alloc_pd,
    uroce_dealloc_pd,
    uroce_reg_mr_iova,
    uroce_rereg_mr,
    uroce_dereg_mr,
    uroce_create_cq,
    uroce_resize_cq,
    uroce_destroy_cq,
    uroce_create_srq_ex,
    uroce_modify_srq,
    uroce_query_srq,
    uroce_destroy_srq,
    uroce_create_qp_ex,
    uroce_qp_to_qp_ex,
    uroce_modify_qp,
    uroce_query_qp,
    uroce_destroy_qp,
    uroce_create_ah,
    uroce_destroy_ah,
    uroce_attach_mcast,
    uroce_detach_mcast,
    uroce_cm_create_event_channel,
    uroce_cm_destroy_event_channel,
    uroce_cm_get_event,
    uroce_cm_ack_event,
    uroce_cm_create_id,
    uroce_cm_destroy_id,
    uroce_cm_bind_addr,
    uroce_cm_resolve_addr,
    uroce_cm_resolve_route,
    uroce_cm_listen,
    uroce_cm_connect,
    uroce_cm_accept,
    uroce_cm_reject,
    uroce_cm_disconnect,
    uroce_cm_init_qp_attr,
    uroce_cm_establish,
    [](int) { return uroce_last_error(); },
};

// librdmacm's signatures lack a const.
template <class T>
T* writable(const T* argument) {
  return const_cast<T*>(argument);
}

constexpr Provider kSystem{
    ibv_query_device,
    [](ibv_context* context, uint8_t port, ibv_port_attr* attr) {
      return ibv_query_port(context, port, attr);
    },
    ibv_query_gid_table,
    ibv_get_async_event,
    ibv_ack_async_event,
    ibv_alloc_pd,
    ibv_dealloc_pd,
    [](ibv_pd* pd, void* start, size_t length, uint64_t iova, int access) {
      return ibv_reg_mr_iova2(pd, start, length, iova, access);
    },
    ibv_rereg_mr,
    ibv_dereg_mr,
    ibv_create_cq,
    ibv_resize_cq,
    ibv_destroy_cq,
    ibv_create_srq_ex,
    ibv_modify_srq,
    ibv_query_srq,
    ibv_destroy_srq,
    ibv_create_qp_ex,
    ibv_qp_to_qp_ex,
    ibv_modify_qp,
    ibv_query_qp,
    ibv_destroy_qp,
    ibv_create_ah,
    ibv_destroy_ah,
    ibv_attach_mcast,
    ibv_detach_mcast,
    [](ibv_context*) { return rdma_create_event_channel(); },
    [](rdma_event_channel* channel) {
      rdma_destroy_event_channel(channel);
      return 0;
    },
    rdma_get_cm_event,
    rdma_ack_cm_event,
    rdma_create_id,
    rdma_destroy_id,
    [](rdma_cm_id* id, const sockaddr* address) { return rdma_bind_addr(id, writable(address)); },
    [](rdma_cm_id* id, const sockaddr* from, const sockaddr* to, int milliseconds) {
      return rdma_resolve_addr(id, writable(from), writable(to), milliseconds);
    },
    rdma_resolve_route,
    rdma_listen,
    [](rdma_cm_id* id, const rdma_conn_param* parameters) {
      return rdma_connect(id, writable(parameters));
    },
    [](rdma_cm_id* id, const rdma_conn_param* parameters) {
      return rdma_accept(id, writable(parameters));
    },
    rdma_reject,
    rdma_disconnect,
    rdma_init_qp_attr,
    rdma_establish,
    [](int error) -> const char* { return strerror(error); },
};

}  // namespace

void Provider::check(int status, std::string_view action) const {
  if (status == 0) return;
  const int error = status > 0 ? status : errno;
  refuse(error, "cannot ", action, ": ", explain(error));
}

const Provider& uroce_provider() { return kUroce; }
const Provider& system_provider() { return kSystem; }

Owned<ibv_context> open_system_device(std::string_view name) {
  int count = 0;
  const Handle<ibv_device*, ibv_free_device_list> list(ibv_get_device_list(&count));
  Words names;
  for (ibv_device* device : std::span(list.get(), list ? count : 0)) {
    if (names.emplace_back(ibv_get_device_name(device)) != name) continue;
    return {kSystem.check(ibv_open_device(device), text("open ", quote(name))), ibv_close_device};
  }
  refuse(ENODEV, "there is no RDMA device ", quote(name), ": the system has ",
         names.empty() ? "none" : join(names, ", "));
}

}  // namespace uroce::testpmd::prompt
