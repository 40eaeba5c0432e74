// The verbs and connection manager of uroce, or those of the system, behind one set of names.
#pragma once

#include <uroce/uroce.h>

#include <cstring>

#include "roce/base/error.h"

namespace uroce::testpmd {

/// Calls a function of librdmacm whose signature lacks a const that uroce's has.
template <auto kFunction>
inline constexpr auto kAddingConst = [](rdma_cm_id* id, const auto* argument) {
  return kFunction(id, const_cast<std::remove_cvref_t<decltype(*argument)>*>(argument));
};

/// The verbs that are not here are inline, and work on both.
struct Provider {
  template <auto kUroce>
  struct Verb {
    using Pointer = decltype(kUroce);
    Verb(bool use_system, Pointer of_system) : pointer(use_system ? of_system : kUroce) {}
    operator Pointer() const { return pointer; }  // NOLINT(google-explicit-constructor)
    Pointer pointer;
  };

  /// Throws "cannot `action`", and why, unless the status is 0.
  void check(int status, std::string_view action) const {
    if (status == 0) return;
    const int error = status > 0 ? status : errno;
    refuse(error, "cannot ", action, ": ", system ? strerror(error) : uroce_last_error());
  }

  template <class T>
  T* check(T* object, std::string_view action) const {
    check(object == nullptr ? -1 : 0, action);
    return object;
  }

  bool system = false;
  Verb<uroce_close_device> close_device{system, ibv_close_device};
  Verb<uroce_query_device> query_device{system, ibv_query_device};
  Verb<uroce_query_port> query_port{system,
                                    [](ibv_context* context, uint8_t port, ibv_port_attr* attr) {
                                      return ibv_query_port(context, port, attr);
                                    }};
  Verb<uroce_query_gid_table> query_gid_table{system, ibv_query_gid_table};
  Verb<uroce_get_async_event> get_async_event{system, ibv_get_async_event};
  Verb<uroce_ack_async_event> ack_async_event{system, ibv_ack_async_event};
  Verb<uroce_alloc_pd> alloc_pd{system, ibv_alloc_pd};
  Verb<uroce_dealloc_pd> dealloc_pd{system, ibv_dealloc_pd};
  Verb<uroce_reg_mr_iova> reg_mr{system, ibv_reg_mr_iova};
  Verb<uroce_rereg_mr> rereg_mr{system, ibv_rereg_mr};
  Verb<uroce_dereg_mr> dereg_mr{system, ibv_dereg_mr};
  Verb<uroce_create_cq> create_cq{system, ibv_create_cq};
  Verb<uroce_resize_cq> resize_cq{system, ibv_resize_cq};
  Verb<uroce_destroy_cq> destroy_cq{system, ibv_destroy_cq};
  Verb<uroce_create_srq_ex> create_srq{system, ibv_create_srq_ex};
  Verb<uroce_modify_srq> modify_srq{system, ibv_modify_srq};
  Verb<uroce_query_srq> query_srq{system, ibv_query_srq};
  Verb<uroce_destroy_srq> destroy_srq{system, ibv_destroy_srq};
  Verb<uroce_create_qp_ex> create_qp{system, ibv_create_qp_ex};
  Verb<uroce_qp_to_qp_ex> qp_to_qp_ex{system, ibv_qp_to_qp_ex};
  Verb<uroce_modify_qp> modify_qp{system, ibv_modify_qp};
  Verb<uroce_query_qp> query_qp{system, ibv_query_qp};
  Verb<uroce_destroy_qp> destroy_qp{system, ibv_destroy_qp};
  Verb<uroce_create_ah> create_ah{system, ibv_create_ah};
  Verb<uroce_destroy_ah> destroy_ah{system, ibv_destroy_ah};
  Verb<uroce_attach_mcast> attach_mcast{system, ibv_attach_mcast};
  Verb<uroce_detach_mcast> detach_mcast{system, ibv_detach_mcast};

  Verb<uroce_cm_create_event_channel> create_channel{
      system, [](ibv_context*) { return rdma_create_event_channel(); }};
  Verb<uroce_cm_destroy_event_channel> destroy_channel{
      system, [](rdma_event_channel* gone) { return rdma_destroy_event_channel(gone), 0; }};
  Verb<uroce_cm_get_event> get_event{system, rdma_get_cm_event};
  Verb<uroce_cm_ack_event> ack_event{system, rdma_ack_cm_event};
  Verb<uroce_cm_create_id> create_id{system, rdma_create_id};
  Verb<uroce_cm_destroy_id> destroy_id{system, rdma_destroy_id};
  Verb<uroce_cm_bind_addr> bind_addr{system, kAddingConst<rdma_bind_addr>};
  Verb<uroce_cm_resolve_addr> resolve_addr{
      system, [](rdma_cm_id* id, const sockaddr* from, const sockaddr* to, int ms) {
        return rdma_resolve_addr(id, const_cast<sockaddr*>(from), const_cast<sockaddr*>(to), ms);
      }};
  Verb<uroce_cm_resolve_route> resolve_route{system, rdma_resolve_route};
  Verb<uroce_cm_listen> listen{system, rdma_listen};
  Verb<uroce_cm_connect> connect{system, kAddingConst<rdma_connect>};
  Verb<uroce_cm_accept> accept{system, kAddingConst<rdma_accept>};
  Verb<uroce_cm_reject> reject{system, rdma_reject};
  Verb<uroce_cm_disconnect> disconnect{system, rdma_disconnect};
  Verb<uroce_cm_init_qp_attr> init_qp_attr{system, rdma_init_qp_attr};
  Verb<uroce_cm_establish> establish{system, rdma_establish};
};

}  // namespace uroce::testpmd
