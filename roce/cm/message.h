// The CM's messages, decoded. In each, "sender" and "receiver" are what the InfiniBand
// specification calls local and remote.
#pragma once

#include <array>
#include <optional>
#include <variant>

#include "roce/cm/types.h"
#include "roce/transport/management.h"
#include "roce/wire/headers.h"

namespace uroce::cm {

using Mad = decltype(roce::ManagementDatagram::mad);

template <size_t Size>
using Octets = std::array<uint8_t, Size>;
using Guid = Octets<8>;

enum class RejectReason : uint16_t {
  timeout = 4,
  bad_comm_id = 6,
  bad_service_id = 8,
  bad_transport = 9,
  stale_connection = 10,
  bad_gid = 12,
  bad_mtu = 26,
  application = 28,
  bad_vendor_option = 35,
};

enum class LookupStatus : uint8_t { found = 0, no_service = 1, rejected = 2 };

/// The message that an MRA or a REJ answers.
enum class Subject : uint8_t { request = 0, reply = 1, other = 2 };

enum class Transport : uint8_t { rc = 0, uc = 1, extended = 3 };
inline constexpr uint8_t kExtendedTransportXrc = 1;

/// The service that a request names: its service id, and the RDMA IP CM header that starts its
/// private data.
struct Service {
  /// The service id without its port. For an IP service it is a PortSpace.
  uint64_t space = 0;
  uint16_t port = 0;
  uint8_t version = 0;
  uint8_t ip_version = 0;
  uint16_t source_port = 0;
  Octets<16> source_ip{};
  Octets<16> destination_ip{};

  static Service of(PortSpace space, const Route& route);
  [[nodiscard]] bool is_well_formed() const;
  [[nodiscard]] SocketAddress source() const;
  [[nodiscard]] SocketAddress destination() const;
};

struct Req {
  CommId sender{};
  Service service;
  Guid guid{};
  QpNumber qp{};
  uint8_t responder_resources = 0;
  uint8_t initiator_depth = 0;
  /// The remote and local CM response timeouts.
  uint8_t receiver_timeout = 0;
  uint8_t sender_timeout = 0;
  uint8_t max_retries = 0;
  Transport transport{};
  uint8_t extended_transport = 0;
  bool flow_control = false;
  bool srq = false;
  /// The starting PSN: the first that the sender expects to receive.
  uint32_t psn = 0;
  uint8_t retry_count = 0;
  uint8_t rnr_retry_count = 0;
  uint16_t pkey = wire::kDefaultPkey;
  uint8_t mtu = 0;
  /// RoCE has no LIDs, so these are the permissive LID.
  uint16_t sender_lid = 0xFFFF;
  uint16_t receiver_lid = 0xFFFF;
  IpAddress sender_gid;
  IpAddress receiver_gid;
  uint32_t flow_label = 0;
  uint8_t traffic_class = 0;
  uint8_t hop_limit = kHopLimit;
  uint8_t service_level = 0;
  uint8_t ack_timeout = 0;
  Octets<56> private_data{};
};

struct Mra {
  CommId sender{};
  CommId receiver{};
  Subject subject{};
  uint8_t service_timeout = 0;
};

struct Rej {
  CommId sender{};
  CommId receiver{};
  Subject subject{};
  RejectReason reason{};
  uint8_t info_length = 0;
  /// The first bytes of the additional reject information (ARI): the sender's GUID for a timeout,
  /// or the supported MTU for bad_mtu.
  Octets<8> info{};
  Octets<148> private_data{};
};

struct Rep {
  CommId sender{};
  CommId receiver{};
  QpNumber qp{};
  /// With XRC, the QP number goes in the EE context field instead.
  QpNumber xrc_qp{};
  uint32_t psn = 0;
  uint8_t responder_resources = 0;
  uint8_t initiator_depth = 0;
  uint8_t ack_delay = 0;
  bool flow_control = false;
  uint8_t rnr_retry_count = 0;
  bool srq = false;
  Guid guid{};
  Octets<196> private_data{};
};

struct Rtu {
  CommId sender{};
  CommId receiver{};
};

struct Dreq {
  CommId sender{};
  CommId receiver{};
  QpNumber receiver_qp{};
};

struct Drep {
  CommId sender{};
  CommId receiver{};
};

struct SidrReq {
  CommId sender{};
  uint16_t pkey = wire::kDefaultPkey;
  Service service;
  Octets<180> private_data{};
};

struct SidrRep {
  CommId receiver{};
  LookupStatus status{};
  QpNumber qp{};
  uint64_t space = 0;
  uint16_t port = 0;
  uint32_t qkey = 0;
  Octets<136> private_data{};
};

struct Message {
  /// In the order of their attribute ids.
  using Body = std::variant<Req, Mra, Rej, Rep, Rtu, Dreq, Drep, SidrReq, SidrRep>;

  uint64_t transaction = 0;
  Body body;

  /// Zero where the message has none.
  [[nodiscard]] CommId sender() const;
  [[nodiscard]] CommId receiver() const;
};

[[nodiscard]] Mad encode(const Message& message);

/// Empty for another management class, version or method, and for a message that is not in Body.
[[nodiscard]] std::optional<Message> decode(const Mad& mad);

/// Both throw Error if the data does not fit.
void check_private_data(Bytes data, size_t room);
void set_private_data(MutableBytes field, Bytes data);

}  // namespace uroce::cm
