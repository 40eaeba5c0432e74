// The structs of Linux's rdma_user_cm.h, to and from those of roce/cm. What reads one throws Error
// with the kernel's errno.
#pragma once

// The C library's headers come first, or the kernel's define the same structs again.
#include <infiniband/sa.h>
#include <netinet/in.h>
#include <rdma/rdma_user_cm.h>

#include <algorithm>
#include <cstddef>

#include "roce/base/error.h"
#include "roce/cm/types.h"

namespace uroce::dropin {

/// The answer to QUERY_PATH. The kernel's struct ends in a flexible array.
struct PathAnswer {
  uint32_t num_paths = 0;
  uint32_t reserved = 0;
  ibv_path_data path{};
};

/// The size of a struct as the oldest librdmacm knows it.
template <class T>
inline constexpr size_t kLeastSize = sizeof(T);
template <>
inline constexpr size_t kLeastSize<rdma_ucm_connect> = offsetof(rdma_ucm_connect, ece);
template <>
inline constexpr size_t kLeastSize<rdma_ucm_accept> = offsetof(rdma_ucm_accept, ece);
template <>
inline constexpr size_t kLeastSize<rdma_ucm_event_resp> = offsetof(rdma_ucm_event_resp, reserved);
template <>
inline constexpr size_t kLeastSize<rdma_ucm_query_route_resp> =
    offsetof(rdma_ucm_query_route_resp, ibdev_index);
template <>
inline constexpr size_t kLeastSize<rdma_ucm_query_addr_resp> =
    offsetof(rdma_ucm_query_addr_resp, ibdev_index);
template <>
inline constexpr size_t kLeastSize<PathAnswer> = offsetof(PathAnswer, path);

/// A pointer of the program's. Throws for a null one.
void* pointer_at(uint64_t address);

/// What the program wrote: a header, and a body that may name a buffer for the answer.
class CmCommand {
 public:
  explicit CmCommand(Bytes written);

  [[nodiscard]] uint32_t number() const { return header_.cmd; }

  template <class Body>
  [[nodiscard]] Body body() const {
    if (body_.size() < kLeastSize<Body>) {
      refuse(EINVAL, "CM command ", number(), " has ", body_.size(), " bytes, too few");
    }
    Body known{};
    std::memcpy(&known, body_.data(), std::min(body_.size(), sizeof known));
    return known;
  }

  /// Where an answer goes. Ask before acting, so that a refusal changes nothing.
  template <class Answer>
  [[nodiscard]] std::span<uint8_t> room_for(uint64_t address) const {
    if (header_.out < kLeastSize<Answer>) {
      refuse(ENOSPC, "the answer to CM command ", number(), " does not fit in ", header_.out);
    }
    return {static_cast<uint8_t*>(pointer_at(address)),
            std::min<size_t>(header_.out, sizeof(Answer))};
  }

 private:
  rdma_ucm_cmd_hdr header_{};
  Bytes body_;
};

cm::SocketAddress read_address(const sockaddr_in6& address);
cm::SocketAddress read_address(const __kernel_sockaddr_storage& address, uint16_t size);

/// Whether this is AF_IB with neither a GID nor a port.
bool is_ib_wildcard(const __kernel_sockaddr_storage& address, uint16_t size);

ibv_qp_type read_qp_type(const rdma_ucm_create_id& command);
cm::ConnParams read_params(const rdma_ucm_conn_param& param);

// `guid` is the device's. It is left out while the id has no device.
rdma_ucm_query_route_resp route_answer(const cm::Route& route, __be64 guid);
rdma_ucm_query_addr_resp address_answer(const cm::Route& route, __be64 guid);
rdma_ucm_query_addr_resp gid_answer(const cm::Route& route, cm::PortSpace space, __be64 guid);
PathAnswer path_answer(const cm::Route& route);

ib_uverbs_qp_attr qp_answer(const cm::QpAttributes& move);

/// All but the uid.
rdma_ucm_event_resp event_answer(const cm::Event& event, ibv_qp_type type);

}  // namespace uroce::dropin
