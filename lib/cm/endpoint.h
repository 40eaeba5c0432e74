// An rdma_cm_id: what librdmacm adds to the kernel's id, which is chiefly moving the QP.
#pragma once

#include <uroce/cm.h>

#include <map>

#include "roce/cm/types.h"

namespace uroce::lib {

class CmService;

/// Call it only under CmService::serialise(). Its methods throw Error.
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
  /// Takes the QP out of the groups, so that it can be destroyed.
  void detach_all();

  /// Does what an event calls for, which may change it. Returns false if it is not to be shown.
  bool react(const cm::Event& happened, rdma_cm_event& shown);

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
  [[nodiscard]] cm::Terms terms_from(const rdma_conn_param* param, Depths wanted) const;
  void require_qp(const rdma_conn_param* param) const;
  void note_depths(const cm::Terms& peer);
  void modify_qp(cm::QpAttributes move);
  void ready_qp(Depths depths);
  void fail_qp();
  void detach(const IpAddress& group, Membership& membership);
  void complete_connection(rdma_cm_event& shown);
  void complete_join(const IpAddress& group, rdma_cm_event& shown);

  CmService& service_;
  cm::IdHandle handle_;
  ibv_sa_path_rec path_record_{};
  /// What the peer asked for, within the device's limits.
  Depths asked_;
  std::map<IpAddress, Membership> groups_;
  bool responded_ = false;
  /// After CONNECT_ERROR, a reject is no news.
  bool connect_failed_ = false;
};

}  // namespace uroce::lib
