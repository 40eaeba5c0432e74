// An rdma_cm_id. It does librdmacm's part, which is mainly to modify the QP as the connection
// proceeds.
#pragma once

#include <uroce/cm.h>

#include <map>

#include "roce/cm/types.h"

namespace uroce::lib {

class CmService;

/// The caller must hold CmService::serialise(). The methods throw Error.
class CmEndpoint : public rdma_cm_id {
 public:
  CmEndpoint(CmService& service, cm::IdHandle handle, const rdma_cm_id& fields);

  [[nodiscard]] CmService& service() const { return service_; }
  [[nodiscard]] cm::IdHandle handle() const { return handle_; }

  void set_option(int level, int name, const void* value, size_t size);
  void bind(const cm::SocketAddress& address);
  void resolve_addr(const std::optional<cm::SocketAddress>& source,
                    const cm::SocketAddress& destination, int timeout_ms);
  void resolve_route();
  void listen(int backlog);

  void create_qp(ibv_qp_init_attr_ex& attr);
  void destroy_qp();
  cm::QpAttributes qp_attributes(ibv_qp_state state);

  void connect(const rdma_conn_param* param);
  void accept(const rdma_conn_param* param);
  void reject(const void* private_data, uint8_t size);
  void establish();
  void disconnect();

  void join(const IpAddress& group, bool send_only, void* join_context);
  void leave(const IpAddress& group);
  /// Detaches the QP from its multicast groups, so that it can be destroyed.
  void detach_all();

  /// Does librdmacm's work for `cm_event`, which may change the type and status of `user_event`.
  /// Returns false if the program is not to see it.
  bool handle_event(const cm::Event& cm_event, rdma_cm_event& user_event);

 private:
  struct Membership {
    void* context = nullptr;
    bool send_only = false;
    bool attached = false;
  };

  struct Depths {
    uint8_t responder_resources = 0;
    uint8_t initiator_depth = 0;
  };

  void copy_route();
  [[nodiscard]] Depths device_depths() const;
  [[nodiscard]] cm::ConnParams params_from(const rdma_conn_param* param, Depths wanted) const;
  void require_qp(const rdma_conn_param* param) const;
  void note_depths(const cm::ConnParams& peer);
  void modify_qp(cm::QpAttributes transition);
  void move_qp_to_rts(Depths depths);
  void move_qp_to_error();
  void detach(const IpAddress& group, Membership& membership);
  void complete_connection(rdma_cm_event& user_event);
  void complete_join(const IpAddress& group, rdma_cm_event& user_event);

  CmService& service_;
  cm::IdHandle handle_;
  ibv_sa_path_rec path_record_{};
  /// The peer's READ and atomic depths, capped by the device's limits.
  Depths peer_depths_;
  std::map<IpAddress, Membership> groups_;
  bool responded_ = false;
  /// Set after CONNECT_ERROR. A later REJECTED is then not reported, as in librdmacm.
  bool connect_failed_ = false;
};

}  // namespace uroce::lib
