// The commands of rdma_user_cm.h, each in params of roce/cm.
#include <atomic>

#include "lib/cm/protocol.h"
#include "lib/dropin/cm_device.h"
#include "lib/dropin/cm_files.h"

namespace uroce::dropin {
namespace {

/// Unique in the process, as an id takes its groups along when it migrates.
constinit std::atomic<uint32_t> last_join_handle = 0;

void check_unused(uint32_t reserved) {
  if (reserved != 0) refuse(EINVAL, "a CM command's reserved field is not zero");
}

}  // namespace

rdma_ucm_create_id_resp CmFile::create_id(const rdma_ucm_create_id& command) {
  const auto owner = device_.lock();
  cm::Id& id = manager_.create_id(*this, cm::PortSpace{command.ps}, read_qp_type(command));
  try {
    // librdmacm gives each request its listener's type, whatever the peer asked for.
    id.set_options({.own_type_only = true});
    entries_.emplace(id.handle(), Entry{.uid = command.uid});
  } catch (const std::bad_alloc&) {
    manager_.destroy_id(id, device_.now());
    throw;
  }
  return {static_cast<uint32_t>(id.handle())};
}

rdma_ucm_destroy_id_resp CmFile::destroy_id(const rdma_ucm_destroy_id& command) {
  const LockedId destroyed = lock(command.id);
  entries_.erase(destroyed->handle());
  return {manager_.destroy_id(destroyed.id, device_.now())};
}

rdma_ucm_migrate_resp CmFile::migrate_id(const rdma_ucm_migrate_id& command) {
  const std::shared_ptr<CmFile> from = find_cm_file(static_cast<int>(command.fd));
  if (!from) {
    const bool is_open = fcntl(static_cast<int>(command.fd), F_GETFD) >= 0;
    refuse(is_open ? EINVAL : ENOENT, "descriptor ", command.fd, " is not a CM channel");
  }
  const LockedId moving = from->lock(command.id);
  entries_.insert(from->entries_.extract(moving->handle()));
  return {manager_.migrate_id(moving.id, *this)};
}

void CmFile::set_option(const rdma_ucm_set_option& command) {
  lib::set_id_option(lock(command.id).id, static_cast<int>(command.level),
                     static_cast<int>(command.optname), pointer_at(command.optval), command.optlen);
}

void CmFile::bind_ip(const rdma_ucm_bind_ip& command) {
  const cm::SocketAddress address = read_address(command.addr);
  lock(command.id)->bind(address);
}

// librdmacm tries AF_IB's wildcard at start-up. If that failed it would fall back on the older
// commands, which cannot join a group to send only.
void CmFile::bind(const rdma_ucm_bind& command) {
  check_unused(command.reserved);
  const cm::SocketAddress address = is_ib_wildcard(command.addr, command.addr_size)
                                        ? cm::SocketAddress{}
                                        : read_address(command.addr, command.addr_size);
  lock(command.id)->bind(address);
}

void CmFile::resolve_ip(const rdma_ucm_resolve_ip& command) {
  std::optional<cm::SocketAddress> source;
  if (command.src_addr.sin6_family != AF_UNSPEC) source = read_address(command.src_addr);
  const cm::SocketAddress destination = read_address(command.dst_addr);
  lock(command.id)
      ->resolve_addr(source, destination, std::chrono::milliseconds(command.timeout_ms),
                     device_.now());
}

void CmFile::resolve_addr(const rdma_ucm_resolve_addr& command) {
  check_unused(command.reserved);
  std::optional<cm::SocketAddress> source;
  if (command.src_size != 0) source = read_address(command.src_addr, command.src_size);
  const cm::SocketAddress destination = read_address(command.dst_addr, command.dst_size);
  lock(command.id)
      ->resolve_addr(source, destination, std::chrono::milliseconds(command.timeout_ms),
                     device_.now());
}

void CmFile::resolve_route(const rdma_ucm_resolve_route& command) {
  lock(command.id)->resolve_route();
}

rdma_ucm_query_route_resp CmFile::query_route(const rdma_ucm_query& command) {
  return route_answer(lock(command.id)->query_route(), guid_);
}

rdma_ucm_query_addr_resp CmFile::query_addr(const rdma_ucm_query& command) {
  return address_answer(lock(command.id)->query_route(), guid_);
}

rdma_ucm_query_addr_resp CmFile::query_gid(const rdma_ucm_query& command) {
  const LockedId id = lock(command.id);
  return gid_answer(id->query_route(), id->space(), guid_);
}

PathAnswer CmFile::query_path(const rdma_ucm_query& command) {
  return path_answer(lock(command.id)->query_route());
}

void CmFile::listen(const rdma_ucm_listen& command) { lock(command.id)->listen(command.backlog); }

void CmFile::connect(const rdma_ucm_connect& command) {
  if (command.conn_param.valid == 0) refuse(EINVAL, "a request needs its parameters");
  lock(command.id)->connect(read_params(command.conn_param), device_.now());
}

// With no parameters it confirms the reply to a request of our own.
void CmFile::accept(const rdma_ucm_accept& command) {
  const LockedId id = lock(command.id);
  const bool has_params = command.conn_param.valid != 0;
  if (!has_params && id.entry.uid == 0) refuse(EINVAL, "a reply needs its parameters");
  id->accept(has_params ? read_params(command.conn_param) : cm::ConnParams{}, device_.now());
  if (has_params) id.entry.uid = command.uid;
}

void CmFile::reject(const rdma_ucm_reject& command) {
  const auto reason =
      command.reason != 0 ? cm::RejectReason{command.reason} : cm::RejectReason::application;
  const Bytes data = std::span(command.private_data).first(command.private_data_len);
  lock(command.id)->reject(data, device_.now(), reason);
}

void CmFile::disconnect(const rdma_ucm_disconnect& command) {
  lock(command.id)->disconnect(device_.now());
}

void CmFile::notify(const rdma_ucm_notify& command) {
  const LockedId id = lock(command.id);
  if (command.event != IBV_EVENT_COMM_EST) refuse(EINVAL, "the CM takes only IBV_EVENT_COMM_EST");
  id->notify(device_.now());
}

ib_uverbs_qp_attr CmFile::init_qp_attr(const rdma_ucm_init_qp_attr& command) {
  if (command.qp_state > IBV_QPS_ERR) refuse(EINVAL, "there is no QP state ", command.qp_state);
  return qp_answer(lock(command.id)->init_qp_attr(static_cast<ibv_qp_state>(command.qp_state)));
}

rdma_ucm_create_id_resp CmFile::join_ip_mcast(const rdma_ucm_join_ip_mcast& command) {
  return join(command.id, read_address(command.addr).ip, false, command.uid);
}

rdma_ucm_create_id_resp CmFile::join_mcast(const rdma_ucm_join_mcast& command) {
  if (command.join_flags >= RDMA_MC_JOIN_FLAG_RESERVED) {
    refuse(EINVAL, "join_flags is ", command.join_flags, ", which is not a known value");
  }
  return join(command.id, read_address(command.addr, command.addr_size).ip,
              command.join_flags == RDMA_MC_JOIN_FLAG_SENDONLY_FULLMEMBER, command.uid);
}

rdma_ucm_create_id_resp CmFile::join(uint32_t handle, const IpAddress& group, bool send_only,
                                     uint64_t uid) {
  const LockedId id = lock(handle);
  const auto [joined, is_new] = id.entry.joins.emplace(group, Join{++last_join_handle, uid});
  try {
    id->join_multicast(group, send_only, device_.now());
  } catch (const std::exception&) {
    if (is_new) id.entry.joins.erase(joined);
    throw;
  }
  return {joined->second.handle};
}

rdma_ucm_destroy_id_resp CmFile::leave_mcast(const rdma_ucm_destroy_id& command) {
  const auto is_named = [&](const auto& joined) { return joined.second.handle == command.id; };
  const auto owner = device_.lock();
  for (auto& [handle, entry] : entries_) {
    const auto found = std::ranges::find_if(entry.joins, is_named);
    if (found == entry.joins.end()) continue;
    const IpAddress group = entry.joins.extract(found).key();
    return {manager_.id(handle).leave_multicast(group, device_.now())};
  }
  refuse(ENOENT, "the channel has no multicast membership ", command.id);
}

}  // namespace uroce::dropin
