// The types in the CM's commands and events. Their values are those of Linux's rdma_user_cm.h,
// which is not included because it clashes with librdmacm's header.
#pragma once

#include <infiniband/verbs.h>

#include <optional>
#include <string>
#include <vector>

#include "roce/wire/address.h"
#include "roce/wire/ids.h"

namespace uroce::cm {

/// The handle by which the program refers to an id. It never goes on the wire.
enum class IdHandle : uint32_t {};

/// A communication id, which identifies one end of an exchange on the wire. Zero means not known
/// yet.
enum class CommId : uint32_t {};
inline constexpr int kCommIdBits = 32;

enum class PortSpace : uint16_t { tcp = 0x0106, udp = 0x0111, ib = 0x013F };

inline constexpr uint32_t kDatagramQkey = 0x01234567;
inline constexpr uint8_t kHopLimit = 64;
inline constexpr uint8_t kPortNumber = 1;

struct SocketAddress {
  IpAddress ip;
  uint16_t port = 0;

  bool operator==(const SocketAddress&) const = default;
};

std::string to_string(const SocketAddress& address);
bool is_loopback(const IpAddress& address);
IpAddress wildcard_like(const IpAddress& address);

/// The fields of a path record that RoCE uses.
struct Path {
  /// 0.54 s, as Linux chooses.
  static constexpr uint8_t kDefaultAckTimeout = 17;

  IpAddress local;
  IpAddress remote;
  uint32_t flow_label = 0;
  ibv_mtu mtu = IBV_MTU_256;
  uint8_t gid_index = 0;
  uint8_t traffic_class = 0;
  uint8_t service_level = 0;
  uint8_t ack_timeout = kDefaultAckTimeout;

  [[nodiscard]] ibv_ah_attr address_vector() const;
};

/// `source` and `destination` have the path's addresses, unless they are wildcard or loopback
/// addresses.
struct Route {
  SocketAddress source;
  SocketAddress destination;
  /// Set once the id is bound or resolved to an address of the device.
  std::optional<Path> path;
  /// Whether route resolution has filled in the whole path.
  bool resolved = false;
};

/// Timeouts are exponents, as for wire::timeout_of(). Where an option is not set, the active side
/// uses the default and the passive side uses the value in the REQ.
struct Options {
  static constexpr uint8_t kDefaultResponseTimeout = 20;
  static constexpr uint8_t kMaxTimeout = 31;
  static constexpr uint8_t kMaxRetries = 15;

  uint8_t traffic_class = 0;
  bool reuse_address = false;
  /// Whether a listener refuses requests for a QP type other than its own, as Linux does.
  bool own_type_only = false;
  /// AFONLY: whether a wildcard address covers only its own family. The default is true for IPv4
  /// and false for IPv6.
  std::optional<bool> family_only;
  std::optional<uint8_t> ack_timeout;
  std::optional<uint8_t> response_timeout;
  std::optional<uint8_t> retries;
};

/// As rdma_conn_param. In an event they are the peer's, with responder_resources and
/// initiator_depth swapped so that they apply to the local QP.
struct ConnParams {
  QpNumber qp{};
  uint32_t qkey = 0;
  uint8_t responder_resources = 0;
  uint8_t initiator_depth = 0;
  uint8_t retry_count = 0;
  uint8_t rnr_retry_count = 0;
  bool flow_control = false;
  bool srq = false;
  std::vector<uint8_t> private_data;
};

enum class EventType : uint8_t {
  addr_resolved = 0,
  addr_error = 1,
  route_resolved = 2,
  route_error = 3,
  connect_request = 4,
  connect_response = 5,
  unreachable = 7,
  rejected = 8,
  established = 9,
  disconnected = 10,
  multicast_join = 12,
  timewait_exit = 15,
};

struct Event {
  EventType type{};
  /// A negative errno, or the peer's RejectReason or LookupStatus.
  int status = 0;
  ConnParams params;
  /// Where to send datagrams, after a lookup or a join.
  std::optional<Path> path;
  IdHandle id{};
  /// Set for connect_request, whose `id` is a new one.
  IdHandle listener{};
};

struct QpAttributes {
  ibv_qp_attr values{};
  int mask = 0;
};

}  // namespace uroce::cm
