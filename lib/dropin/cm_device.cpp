// How commands are served and events fetched. cm_device_commands.cpp has the commands.
#include "lib/dropin/cm_device.h"

#include <uroce/verbs.h>

#include "lib/base/boundary.h"
#include "lib/cm/protocol.h"
#include "lib/device/event_wait.h"
#include "lib/dropin/own_thread.h"
#include "lib/dropin/process.h"

namespace uroce::dropin {
namespace {

__be64 guid_of(ibv_context* context) {
  ibv_device_attr attr{};
  uroce_query_device(context, &attr);
  return attr.node_guid;
}

void fill(std::span<uint8_t> room, const auto& answer) {
  std::memcpy(room.data(), &answer, room.size());
}

}  // namespace

void hang_up(lib::Device& device) noexcept {
  lib::errno_of([&device] {
    const auto owner = device.lock();
    lib::manager_of(device).destroy_all_ids(device.now());
  });
}

CmFile::CmFile()
    : context_(hold_device()),
      device_(lib::Device::of(context_.get())),
      manager_(lib::manager_of(device_)),
      guid_(guid_of(context_.get())) {
  // Programs tell their peer to connect and only then listen. They count on the milliseconds that
  // the peer's verbs take in the kernel, and ours take microseconds.
  const auto owner = device_.lock();
  manager_.set_listener_grace(std::chrono::milliseconds(500));
}

CmFile::~CmFile() {
  lib::errno_of([this] {
    auto owner = device_.lock();
    for (const auto& [handle, entry] : entries_) {
      manager_.destroy_id(manager_.id(handle), device_.now());
    }
    owner.unlock();
    device_.step();
  });
}

ssize_t CmFile::write(Bytes written) {
  const CmCommand command(written);
  if (command.number() != RDMA_USER_CM_CMD_GET_EVENT) {
    dispatch(command);
    // What there is to send goes now, as the program may be about to end.
    device_.step();
  } else if (const int error = get_event(command); error != 0) {
    errno = error;
    return -1;
  }
  return std::ssize(written);
}

CmFile::LockedId CmFile::lock(uint32_t handle) {
  auto owner = device_.lock();
  cm::Id& id = manager_.id(cm::IdHandle{handle});
  const auto found = entries_.find(id.handle());
  if (found == entries_.end()) refuse(EINVAL, "CM id ", handle, " belongs to another channel");
  return {std::move(owner), found->second, id};
}

// As in Linux, nothing more is told of a request until it is accepted: the accept will fail.
bool CmFile::wants(const cm::Event& event) const {
  if (event.type == cm::EventType::connect_request) return true;
  const auto found = entries_.find(event.id);
  return found != entries_.end() && found->second.uid != 0;
}

int CmFile::get_event(const CmCommand& command) {
  const auto room =
      command.room_for<rdma_ucm_event_resp>(command.body<rdma_ucm_get_event>().response);
  reader_ = std::thread::id();
  return wait_for_event(device_, descriptor_, [&] {
    if (empty()) return false;
    // If this fails for want of memory, the event is still there.
    fill(room, describe(*front()));
    manager_.get_event(*this, device_.now());
    fetched_at_ = device_.now();
    reader_ = std::this_thread::get_id();
    return true;
  });
}

void CmFile::await_reader() const noexcept {
  using namespace std::chrono_literals;
  if (reader_ == std::this_thread::get_id() || !descriptor_.blocks()) return;
  while (reader_ != std::thread::id() && device_.now() - fetched_at_.load() < 100ms) nap(200us);
}

rdma_ucm_event_resp CmFile::describe(const cm::Event& event) {
  rdma_ucm_event_resp answer = event_answer(event, manager_.id(event.id).qp_type());
  if (event.type == cm::EventType::connect_request) {
    entries_.emplace(event.id, Entry{});
    answer.uid = entries_.at(event.listener).uid;
  } else if (event.type == cm::EventType::multicast_join && event.path) {
    const Join& joined = entries_.at(event.id).joins.at(event.path->remote);
    answer.uid = joined.uid;
    answer.id = joined.handle;
  } else {
    answer.uid = entries_.at(event.id).uid;
  }
  return answer;
}

template <class Answer, class Body>
void CmFile::serve(const CmCommand& command, Answer (CmFile::*handler)(const Body&)) {
  const auto body = command.body<Body>();
  if constexpr (std::is_void_v<Answer>) {
    (this->*handler)(body);
  } else {
    const auto room = command.room_for<Answer>(body.response);
    fill(room, (this->*handler)(body));
  }
}

void CmFile::dispatch(const CmCommand& command) {
  // clang-format off
  switch (command.number()) {
    case RDMA_USER_CM_CMD_CREATE_ID:     return serve(command, &CmFile::create_id);
    case RDMA_USER_CM_CMD_DESTROY_ID:    return serve(command, &CmFile::destroy_id);
    case RDMA_USER_CM_CMD_MIGRATE_ID:    return serve(command, &CmFile::migrate_id);
    case RDMA_USER_CM_CMD_SET_OPTION:    return serve(command, &CmFile::set_option);
    case RDMA_USER_CM_CMD_BIND_IP:       return serve(command, &CmFile::bind_ip);
    case RDMA_USER_CM_CMD_BIND:          return serve(command, &CmFile::bind);
    case RDMA_USER_CM_CMD_RESOLVE_IP:    return serve(command, &CmFile::resolve_ip);
    case RDMA_USER_CM_CMD_RESOLVE_ADDR:  return serve(command, &CmFile::resolve_addr);
    case RDMA_USER_CM_CMD_RESOLVE_ROUTE: return serve(command, &CmFile::resolve_route);
    case RDMA_USER_CM_CMD_QUERY_ROUTE:   return serve(command, &CmFile::query_route);
    case RDMA_USER_CM_CMD_QUERY:         return dispatch_query(command);
    case RDMA_USER_CM_CMD_LISTEN:        return serve(command, &CmFile::listen);
    case RDMA_USER_CM_CMD_CONNECT:       return serve(command, &CmFile::connect);
    case RDMA_USER_CM_CMD_ACCEPT:        return serve(command, &CmFile::accept);
    case RDMA_USER_CM_CMD_REJECT:        return serve(command, &CmFile::reject);
    case RDMA_USER_CM_CMD_DISCONNECT:    return serve(command, &CmFile::disconnect);
    case RDMA_USER_CM_CMD_NOTIFY:        return serve(command, &CmFile::notify);
    case RDMA_USER_CM_CMD_INIT_QP_ATTR:  return serve(command, &CmFile::init_qp_attr);
    case RDMA_USER_CM_CMD_JOIN_IP_MCAST: return serve(command, &CmFile::join_ip_mcast);
    case RDMA_USER_CM_CMD_JOIN_MCAST:    return serve(command, &CmFile::join_mcast);
    case RDMA_USER_CM_CMD_LEAVE_MCAST:   return serve(command, &CmFile::leave_mcast);
    case RDMA_USER_CM_CMD_GET_OPTION:    refuse(ENOSYS, "GET_OPTION is unsupported, as on Linux");
    default:                             refuse(EINVAL, "there is no CM command ", command.number());
  }
  // clang-format on
}

void CmFile::dispatch_query(const CmCommand& command) {
  switch (const uint32_t option = command.body<rdma_ucm_query>().option) {
    case RDMA_USER_CM_QUERY_ADDR:
      return serve(command, &CmFile::query_addr);
    case RDMA_USER_CM_QUERY_GID:
      return serve(command, &CmFile::query_gid);
    case RDMA_USER_CM_QUERY_PATH:
      return serve(command, &CmFile::query_path);
    default:
      refuse(ENOSYS, "there is no CM query ", option);
  }
}

}  // namespace uroce::dropin
