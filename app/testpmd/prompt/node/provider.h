// The verbs and connection manager of uroce, or those of the system, behind one set of names.
#pragma once

#include <uroce/uroce.h>

#include <memory>
#include <string_view>

namespace uroce::testpmd::prompt {

/// The other verbs are inline, and work on both.
struct Provider {
  decltype(&uroce_query_device) query_device;
  decltype(&uroce_query_port) query_port;
  decltype(&uroce_query_gid_table) query_gid_table;
  decltype(&uroce_get_async_event) get_async_event;
  decltype(&uroce_ack_async_event) ack_async_event;
  decltype(&uroce_alloc_pd) alloc_pd;
  decltype(&uroce_dealloc_pd) dealloc_pd;
  decltype(&uroce_reg_mr_iova) reg_mr;
  decltype(&uroce_rereg_mr) rereg_mr;
  decltype(&uroce_dereg_mr) dereg_mr;
  decltype(&uroce_create_cq) create_cq;
  decltype(&uroce_resize_cq) resize_cq;
  decltype(&uroce_destroy_cq) destroy_cq;
  decltype(&uroce_create_srq_ex) create_srq;
  decltype(&uroce_modify_srq) modify_srq;
  decltype(&uroce_query_srq) query_srq;
  decltype(&uroce_destroy_srq) destroy_srq;
  decltype(&uroce_create_qp_ex) create_qp;
  decltype(&uroce_qp_to_qp_ex) qp_to_qp_ex;
  decltype(&uroce_modify_qp) modify_qp;
  decltype(&uroce_query_qp) query_qp;
  decltype(&uroce_destroy_qp) destroy_qp;
  decltype(&uroce_create_ah) create_ah;
  decltype(&uroce_destroy_ah) destroy_ah;
  decltype(&uroce_attach_mcast) attach_mcast;
  decltype(&uroce_detach_mcast) detach_mcast;

  decltype(&uroce_cm_create_event_channel) create_channel;
  decltype(&uroce_cm_destroy_event_channel) destroy_channel;
  decltype(&uroce_cm_get_event) get_event;
  decltype(&uroce_cm_ack_event) ack_event;
  decltype(&uroce_cm_create_id) create_id;
  decltype(&uroce_cm_destroy_id) destroy_id;
  decltype(&uroce_cm_bind_addr) bind_addr;
  decltype(&uroce_cm_resolve_addr) resolve_addr;
  decltype(&uroce_cm_resolve_route) resolve_route;
  decltype(&uroce_cm_listen) listen;
  decltype(&uroce_cm_connect) connect;
  decltype(&uroce_cm_accept) accept;
  decltype(&uroce_cm_reject) reject;
  decltype(&uroce_cm_disconnect) disconnect;
  decltype(&uroce_cm_init_qp_attr) init_qp_attr;
  decltype(&uroce_cm_establish) establish;

  /// Why the last call failed with this errno.
  const char* (*explain)(int error);

  /// Throws "cannot `action`", and why, unless the status is 0.
  void check(int status, std::string_view action) const;
  template <class T>
  T* check(T* object, std::string_view action) const {
    check(object == nullptr ? -1 : 0, action);
    return object;
  }
};

const Provider& uroce_provider();
const Provider& system_provider();

template <class T>
using Owned = std::unique_ptr<T, int (*)(T*)>;

/// Throws an Error that lists the devices that there are.
Owned<ibv_context> open_system_device(std::string_view name);

}  // namespace uroce::testpmd::prompt
