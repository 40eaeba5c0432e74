// Checks the parts of a send request and writes them into its slot, for ibv_post_send and the
// ibv_wr_* calls alike. Each function returns 0 or an errno.
#pragma once

#include "lib/verbs/address.h"
#include "lib/verbs/memory.h"
#include "lib/verbs/qp.h"

namespace uroce::lib {

[[gnu::cold]] void log_refusal(const char* why) noexcept;
enum class QueueKind : uint8_t { send, receive };
[[gnu::cold]] void note_full_queue(QueueKind kind) noexcept;

// The constant results let the compiler see that these end a post.
inline int reject(const char* why) noexcept {
  log_refusal(why);
  return EINVAL;
}
inline int queue_is_full(QueueKind kind) noexcept {
  note_full_queue(kind);
  return ENOMEM;
}

inline int check_can_send(const Qp& qp) {
  if (qp.state.load(std::memory_order_relaxed) >= IBV_QPS_RTS) return 0;
  return reject("the QP has not reached RTS, and takes no send requests");
}

inline int check_flags_and_room(const Qp& qp, uint32_t slot, uint32_t flags) {
  if (flags >= IBV_SEND_IP_CSUM) return reject("send_flags has unsupported bits");
  return qp.sends.has_room_for(slot) ? 0 : queue_is_full(QueueKind::send);
}

inline int check_request(const Qp& qp, uint32_t slot, uint32_t opcode, uint32_t flags) {
  if (opcode >= roce::kRequestKinds.size() || (qp.opcodes >> opcode & 1) == 0) {
    return reject("opcode is not one that this type of QP has");
  }
  return check_flags_and_room(qp, slot, flags);
}

/// The room must have been checked: a send queue of depth 0 has no memory.
inline roce::SendRequest& start_request(const Qp& qp, uint32_t slot, uint64_t id, uint32_t opcode,
                                        uint32_t flags) {
  roce::SendRequest& request = qp.sends.at(slot);
  request.id = id;
  request.length = 0;
  request.opcode = static_cast<uint8_t>(opcode);
  request.flags = static_cast<uint8_t>((flags & ~IBV_SEND_INLINE) | qp.implied_send_flags);
  request.sge_count = 0;
  request.cause = roce::Cause::none;
  return request;
}

inline int set_sges(const Qp& qp, roce::SendRequest& request, const ibv_sge* list, size_t count) {
  if (count > qp.sends.max_sges()) return reject("num_sge is over the QP's max_send_sge");
  const uint64_t length = roce::copy_sges(request.tail(), {list, count});
  request.sge_count = static_cast<uint8_t>(count);
  request.length = static_cast<uint32_t>(std::min<uint64_t>(length, UINT32_MAX));
  return 0;
}

inline int check_atomic_length(const roce::SendRequest& request) {
  if (!request.kind().is_atomic() || request.length == sizeof(uint64_t)) return 0;
  return reject("an atomic's SGEs must have a length of 8 in all");
}

inline int append_inline(const Qp& qp, roce::SendRequest& request, const void* data, size_t size) {
  if (size > size_t{qp.max_inline} - request.length) {
    return reject("the inline data is over the QP's max_inline_data");
  }
  if (size != 0) std::memcpy(request.tail() + request.length, data, size);
  request.length += static_cast<uint32_t>(size);
  request.flags |= IBV_SEND_INLINE;
  return 0;
}

inline int set_target(const Qp& qp, roce::SendRequest& request, ibv_ah* handle, uint32_t qp_number,
                      uint32_t qkey) {
  if (handle == nullptr) return reject("ah is NULL");
  const Ah& ah = owner_of<Ah>(handle);
  if (&ah.device() != &qp.device) return reject("ah is of another device");
  if (ah.pd->serial() != qp.pd) request.cause = roce::Cause::ah_domain;
  request.datagram = {ah.vector, QpNumber{qp_number & kMask24}, qkey};
  return 0;
}

/// What follows a bind in its slot.
struct BoundWindow {
  ibv_mw* window;
};

/// `type` is that of the windows which the calling verb binds.
inline int set_binding(const Qp& qp, roce::SendRequest& request, ibv_mw* window, ibv_mw_type type,
                       uint32_t key, const ibv_mw_bind_info& info) {
  if (window == nullptr || window->type != type) {
    return reject("ibv_bind_mw is for windows of type 1, and a work request for type 2");
  }
  if (info.mr == nullptr && info.length != 0) return reject("bind_info.mr is NULL");
  if (&Device::of(window->context) != &qp.device ||
      (info.mr != nullptr && &Device::of(info.mr->context) != &qp.device)) {
    return reject("the window or region is of another device");
  }
  // Only the key's tag is the program's to choose.
  request.binding = {info.addr,
                     info.length,
                     MemoryKey{info.mr == nullptr ? 0 : info.mr->lkey},
                     MemoryKey{window->handle << 8 | (key & 0xFF)},
                     info.mw_access_flags,
                     kind_of(type)};
  // A bind has no SGEs, and every slot has room for one.
  store(request.tail(), BoundWindow{window});
  return 0;
}

/// Gives the program's ibv_mw the key of a bind, once the request is certain to be posted.
inline void update_window_key(const roce::SendRequest& request) {
  load<BoundWindow>(request.tail()).window->rkey = value_of(request.binding.window);
}

}  // namespace uroce::lib
