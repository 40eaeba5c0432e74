// The kernel's /dev/infiniband/rdma_cm, as the stock librdmacm uses it.
#pragma once

#include <unordered_map>

#include "lib/device/device.h"
#include "lib/dropin/cm_device_abi.h"
#include "roce/cm/manager.h"

namespace uroce::dropin {

/// One opening of the device. Any thread may call it, and its functions throw Error.
class CmFile final : private cm::Channel {
 public:
  CmFile();
  /// Destroys its ids, which tells their peers.
  ~CmFile() override;

  /// Readable while an event waits. The program is given a duplicate.
  [[nodiscard]] int fd() const { return descriptor_.fd(); }

  /// Serves one command of rdma_user_cm.h, and returns how many bytes it took. A wait that ends
  /// with no event is routine, so it returns -1 and sets errno. It may be cancelled in that wait.
  ssize_t write(Bytes written);

  /// Before the file is closed: gives a thread that has just fetched an event time to wait for the
  /// next. Programs count on their slow teardown for that, and exit if it finds the file closed.
  void await_reader() const noexcept;

 private:
  /// What the program knows a multicast group by.
  struct Join {
    uint32_t handle = 0;
    uint64_t uid = 0;
  };

  struct Entry {
    /// The program's name for the id. That of a request has none until it is accepted.
    uint64_t uid = 0;
    std::map<IpAddress, Join> joins;
  };

  /// An id of this file, and the device's lock for as long as this lives.
  struct LockedId {
    lib::DeviceLock owner;
    Entry& entry;
    cm::Id& id;

    cm::Id* operator->() const { return &id; }
  };

  [[nodiscard]] bool wants(const cm::Event& event) const override;
  void event_added() noexcept override { descriptor_.raise(); }
  void event_removed() noexcept override { descriptor_.lower(); }

  LockedId lock(uint32_t handle);

  /// Returns 0, EAGAIN or EINTR.
  int get_event(const CmCommand& command);
  rdma_ucm_event_resp describe(const cm::Event& event);

  void dispatch(const CmCommand& command);
  void dispatch_query(const CmCommand& command);
  template <class Answer, class Body>
  void serve(const CmCommand& command, Answer (CmFile::*handler)(const Body&));

  rdma_ucm_create_id_resp create_id(const rdma_ucm_create_id& command);
  rdma_ucm_destroy_id_resp destroy_id(const rdma_ucm_destroy_id& command);
  rdma_ucm_migrate_resp migrate_id(const rdma_ucm_migrate_id& command);
  void set_option(const rdma_ucm_set_option& command);

  void bind_ip(const rdma_ucm_bind_ip& command);
  void bind(const rdma_ucm_bind& command);
  void resolve_ip(const rdma_ucm_resolve_ip& command);
  void resolve_addr(const rdma_ucm_resolve_addr& command);
  void resolve_route(const rdma_ucm_resolve_route& command);
  rdma_ucm_query_route_resp query_route(const rdma_ucm_query& command);
  rdma_ucm_query_addr_resp query_addr(const rdma_ucm_query& command);
  rdma_ucm_query_addr_resp query_gid(const rdma_ucm_query& command);
  PathAnswer query_path(const rdma_ucm_query& command);

  void listen(const rdma_ucm_listen& command);
  void connect(const rdma_ucm_connect& command);
  void accept(const rdma_ucm_accept& command);
  void reject(const rdma_ucm_reject& command);
  void disconnect(const rdma_ucm_disconnect& command);
  void notify(const rdma_ucm_notify& command);
  ib_uverbs_qp_attr init_qp_attr(const rdma_ucm_init_qp_attr& command);

  rdma_ucm_create_id_resp join_ip_mcast(const rdma_ucm_join_ip_mcast& command);
  rdma_ucm_create_id_resp join_mcast(const rdma_ucm_join_mcast& command);
  rdma_ucm_create_id_resp join(uint32_t handle, const IpAddress& group, bool send_only,
                               uint64_t uid);
  rdma_ucm_destroy_id_resp leave_mcast(const rdma_ucm_destroy_id& command);

  /// Keeps the device open.
  std::shared_ptr<ibv_context> context_;
  lib::Device& device_;
  cm::Manager& manager_;
  __be64 guid_;
  lib::EventFd descriptor_;
  /// Who fetched the last event, and when. Nobody while a thread waits for one.
  std::atomic<std::thread::id> reader_;
  std::atomic<Time> fetched_at_ = Time{};
  /// Under the device's lock. A request's id is here once its event has been fetched.
  std::unordered_map<cm::IdHandle, Entry> entries_;
};

/// At exit, where the kernel would close every CM file: destroys all ids, which tells their peers.
void hang_up(lib::Device& device) noexcept;

}  // namespace uroce::dropin
