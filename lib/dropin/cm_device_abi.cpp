#include "lib/dropin/cm_device_abi.h"

#include <infiniband/ib.h>

#include <bit>

#include "lib/cm/protocol.h"
#include "lib/cm/sockaddr.h"
#include "roce/wire/headers.h"

namespace uroce::dropin {
namespace {

/// librdmacm then finds the device by its GUID alone.
constexpr uint32_t kNoDeviceIndex = ~0U;

template <class To, class From>
To front_of(const From& whole) {
  static_assert(sizeof(To) <= sizeof(From));
  return load<To>(reinterpret_cast<const uint8_t*>(&whole));
}

uint16_t size_of_family(sa_family_t family) {
  switch (family) {
    case AF_INET:
      return sizeof(sockaddr_in);
    case AF_INET6:
      return sizeof(sockaddr_in6);
    case AF_IB:
      return sizeof(sockaddr_ib);
    default:
      return 0;
  }
}

/// An id that is not bound has no family, and one that has no peer has a wildcard for it.
std::pair<sockaddr_storage, sockaddr_storage> ends_of(const cm::Route& route) {
  if (route.source.port == 0) return {};
  const bool has_peer = route.destination != cm::SocketAddress{};
  const cm::SocketAddress nobody{cm::wildcard_like(route.source.ip)};
  return {lib::to_sockaddr(route.source), lib::to_sockaddr(has_peer ? route.destination : nobody)};
}

rdma_ucm_query_addr_resp device_answer(const cm::Route& route, __be64 guid) {
  if (!route.path) return {.ibdev_index = kNoDeviceIndex};
  return {.node_guid = guid,
          .port_num = cm::kPortNumber,
          .pkey = htons(wire::kDefaultPkey),
          .ibdev_index = kNoDeviceIndex};
}

void store_gid(__kernel_sockaddr_storage& to, const IpAddress& gid, cm::PortSpace space,
               uint16_t port) {
  const uint64_t service = static_cast<uint64_t>(space) << 16 | port;
  store(reinterpret_cast<uint8_t*>(&to), sockaddr_ib{.sib_family = AF_IB,
                                                     .sib_pkey = htons(wire::kDefaultPkey),
                                                     .sib_addr = std::bit_cast<ib_addr>(gid),
                                                     .sib_sid = htobe64(service)});
}

ib_user_path_rec user_record_of(const cm::Path& path) {
  const ibv_sa_path_rec record = lib::record_of(path);
  ib_user_path_rec user{.flow_label = record.flow_label,
                        .reversible = 1,
                        .mtu = record.mtu,
                        .pkey = record.pkey,
                        .hop_limit = record.hop_limit,
                        .traffic_class = record.traffic_class,
                        .numb_path = record.numb_path,
                        .sl = record.sl,
                        .mtu_selector = record.mtu_selector,
                        .packet_life_time_selector = record.packet_life_time_selector,
                        .packet_life_time = record.packet_life_time};
  store(user.dgid, record.dgid);
  store(user.sgid, record.sgid);
  return user;
}

ib_uverbs_ah_attr vector_answer(const ibv_ah_attr& vector) {
  ib_uverbs_ah_attr answer{.grh = {.flow_label = vector.grh.flow_label,
                                   .sgid_index = vector.grh.sgid_index,
                                   .hop_limit = vector.grh.hop_limit,
                                   .traffic_class = vector.grh.traffic_class},
                           .sl = vector.sl,
                           .is_global = vector.is_global,
                           .port_num = vector.port_num};
  store(answer.grh.dgid, vector.grh.dgid);
  return answer;
}

}  // namespace

void* pointer_at(uint64_t address) {
  if (address == 0) refuse(EFAULT, "a CM command holds a null pointer");
  return std::bit_cast<void*>(static_cast<uintptr_t>(address));
}

CmCommand::CmCommand(Bytes written) {
  if (written.size() < sizeof header_) refuse(EINVAL, "a CM command is shorter than its header");
  header_ = load<rdma_ucm_cmd_hdr>(written.data());
  if (header_.in > written.size() - sizeof header_) {
    refuse(EINVAL, "CM command ", number(), " is shorter than its header says");
  }
  body_ = written.subspan(sizeof header_, header_.in);
}

cm::SocketAddress read_address(const sockaddr_in6& address) {
  if (address.sin6_family != AF_INET && address.sin6_family != AF_INET6) {
    refuse(EINVAL, "an address has family ", address.sin6_family, ": use AF_INET or AF_INET6");
  }
  return lib::read_sockaddr(reinterpret_cast<const sockaddr*>(&address), "the address");
}

cm::SocketAddress read_address(const __kernel_sockaddr_storage& address, uint16_t size) {
  if (size == 0 || size != size_of_family(address.ss_family)) {
    refuse(EINVAL, "an address of family ", address.ss_family, " cannot have ", size, " bytes");
  }
  return lib::read_sockaddr(reinterpret_cast<const sockaddr*>(&address), "the address");
}

bool is_ib_wildcard(const __kernel_sockaddr_storage& address, uint16_t size) {
  const auto ib = front_of<sockaddr_ib>(address);
  const auto port = static_cast<uint16_t>(be64toh(ib.sib_sid));
  return ib.sib_family == AF_IB && size == sizeof ib && ib_addr_any(&ib.sib_addr) != 0 && port == 0;
}

ibv_qp_type read_qp_type(const rdma_ucm_create_id& command) {
  if (command.ps == RDMA_PS_UDP) return IBV_QPT_UD;
  if (command.ps != RDMA_PS_IB || command.qp_type == 0) return IBV_QPT_RC;
  return static_cast<ibv_qp_type>(command.qp_type);
}

cm::ConnParams read_params(const rdma_ucm_conn_param& param) {
  const Bytes data = std::span(param.private_data).first(param.private_data_len);
  return {.qp = QpNumber{param.qp_num & kMask24},
          .responder_resources = param.responder_resources,
          .initiator_depth = param.initiator_depth,
          .retry_count = param.retry_count,
          .rnr_retry_count = param.rnr_retry_count,
          .flow_control = param.flow_control != 0,
          .srq = param.srq != 0,
          .private_data{data.begin(), data.end()}};
}

rdma_ucm_query_route_resp route_answer(const cm::Route& route, __be64 guid) {
  const auto [source, destination] = ends_of(route);
  rdma_ucm_query_route_resp answer{.src_addr = front_of<sockaddr_in6>(source),
                                   .dst_addr = front_of<sockaddr_in6>(destination),
                                   .ibdev_index = kNoDeviceIndex};
  if (!route.path) return answer;
  answer.node_guid = guid;
  answer.port_num = cm::kPortNumber;
  answer.num_paths = route.resolved ? 1 : 0;
  answer.ib_route[0] = user_record_of(*route.path);
  return answer;
}

rdma_ucm_query_addr_resp address_answer(const cm::Route& route, __be64 guid) {
  const auto [source, destination] = ends_of(route);
  rdma_ucm_query_addr_resp answer = device_answer(route, guid);
  answer.src_size = size_of_family(source.ss_family);
  answer.dst_size = size_of_family(destination.ss_family);
  answer.src_addr = front_of<__kernel_sockaddr_storage>(source);
  answer.dst_addr = front_of<__kernel_sockaddr_storage>(destination);
  return answer;
}

rdma_ucm_query_addr_resp gid_answer(const cm::Route& route, cm::PortSpace space, __be64 guid) {
  const cm::Path path = route.path.value_or(cm::Path{});
  rdma_ucm_query_addr_resp answer = device_answer(route, guid);
  answer.src_size = answer.dst_size = sizeof(sockaddr_ib);
  store_gid(answer.src_addr, path.local, space, route.source.port);
  store_gid(answer.dst_addr, path.remote, space, route.destination.port);
  return answer;
}

PathAnswer path_answer(const cm::Route& route) {
  if (!route.path || !route.resolved) return {};
  const ibv_sa_path_rec record = lib::record_of(*route.path);
  const auto selected = [](uint8_t selector, uint8_t value) {
    return static_cast<uint8_t>(selector << 6 | value);
  };
  return {.num_paths = 1,
          .path{.flags = IBV_PATH_FLAG_GMP | IBV_PATH_FLAG_PRIMARY | IBV_PATH_FLAG_BIDIRECTIONAL,
                .path{.dgid = record.dgid,
                      .sgid = record.sgid,
                      .flowlabel_hoplimit = htonl(route.path->flow_label << 8 | record.hop_limit),
                      .tclass = record.traffic_class,
                      .reversible_numpath = IBV_PATH_RECORD_REVERSIBLE,
                      .pkey = record.pkey,
                      .qosclass_sl = htons(record.sl),
                      .mtu = selected(record.mtu_selector, record.mtu),
                      .packetlifetime =
                          selected(record.packet_life_time_selector, record.packet_life_time)}}};
}

ib_uverbs_qp_attr qp_answer(const cm::QpAttributes& move) {
  const ibv_qp_attr& values = move.values;
  return {.qp_attr_mask = static_cast<uint32_t>(move.mask),
          .qp_state = values.qp_state,
          .path_mtu = values.path_mtu,
          .qkey = values.qkey,
          .rq_psn = values.rq_psn,
          .sq_psn = values.sq_psn,
          .dest_qp_num = values.dest_qp_num,
          .qp_access_flags = values.qp_access_flags,
          .ah_attr = vector_answer(values.ah_attr),
          .pkey_index = values.pkey_index,
          .max_rd_atomic = values.max_rd_atomic,
          .max_dest_rd_atomic = values.max_dest_rd_atomic,
          .min_rnr_timer = values.min_rnr_timer,
          .port_num = values.port_num,
          .timeout = values.timeout,
          .retry_cnt = values.retry_cnt,
          .rnr_retry = values.rnr_retry};
}

rdma_ucm_event_resp event_answer(const cm::Event& event, ibv_qp_type type) {
  const cm::ConnParams& params = event.params;
  rdma_ucm_event_resp answer{.id = static_cast<uint32_t>(event.id),
                             .event = static_cast<uint32_t>(event.type),
                             .status = static_cast<uint32_t>(event.status)};
  const auto with_private_data = [&params](auto param) {
    std::ranges::copy(params.private_data, param.private_data);
    param.private_data_len = static_cast<uint8_t>(params.private_data.size());
    return param;
  };
  if (type == IBV_QPT_UD) {
    answer.param.ud = with_private_data(rdma_ucm_ud_param{
        .qp_num = value_of(params.qp),
        .qkey = params.qkey,
        .ah_attr = vector_answer(event.path ? event.path->address_vector() : ibv_ah_attr{})});
  } else {
    answer.param.conn = with_private_data(
        rdma_ucm_conn_param{.qp_num = value_of(params.qp),
                            .srq = static_cast<uint8_t>(params.srq),
                            .responder_resources = params.responder_resources,
                            .initiator_depth = params.initiator_depth,
                            .flow_control = static_cast<uint8_t>(params.flow_control),
                            .retry_count = params.retry_count,
                            .rnr_retry_count = params.rnr_retry_count});
  }
  return answer;
}

}  // namespace uroce::dropin
