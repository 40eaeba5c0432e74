#include "roce/cm/message.h"

#include <algorithm>
#include <utility>

#include "roce/base/error.h"

namespace uroce::cm {
namespace {

constexpr size_t kHeaderSize = 24;
/// Base version 1, the CM class, class version 2, method Send.
constexpr Octets<4> kPreamble = {0x01, 0x07, 0x02, 0x03};
constexpr size_t kTransactionOffset = 8;
constexpr size_t kAttributeOffset = 16;
constexpr size_t kFirstAttribute = 0x10;

/// A big-endian field of the body: its byte, the bits before it in that byte, and its width.
struct Bits {
  size_t byte;
  size_t skip;
  size_t width;

  [[nodiscard]] size_t begin() const { return (kHeaderSize + byte) * 8 + skip; }
  [[nodiscard]] size_t end() const { return begin() + width; }
};

struct Reader {
  const Mad& mad;

  template <class T>
  void operator()(Bits field, T& value) const {
    uint64_t bits = 0;
    for (size_t bit = field.begin(); bit < field.end(); ++bit) {
      bits = bits << 1 | ((mad[bit / 8] >> (7 - bit % 8)) & 1U);
    }
    value = static_cast<T>(bits);
  }
  void octets(size_t byte, MutableBytes value) const {
    std::copy_n(&mad[kHeaderSize + byte], value.size(), value.begin());
  }
};

struct Writer {
  Mad& mad;

  template <class T>
  void operator()(Bits field, T value) const {
    auto bits = static_cast<uint64_t>(value);
    for (size_t bit = field.end(); bit-- > field.begin(); bits >>= 1) {
      mad[bit / 8] |= static_cast<uint8_t>((bits & 1) << (7 - bit % 8));
    }
  }
  void octets(size_t byte, Bytes value) const {
    std::ranges::copy(value, &mad[kHeaderSize + byte]);
  }
};

// Each layout is written once, and serves both a Reader and a Writer.

void lay_out_service(const auto& field, Service& service, size_t private_data) {
  field({8, 0, 48}, service.space);
  field({14, 0, 16}, service.port);
  field({private_data, 0, 8}, service.version);
  field({private_data + 1, 0, 4}, service.ip_version);
  field({private_data + 2, 0, 16}, service.source_port);
  field.octets(private_data + 4, service.source_ip);
  field.octets(private_data + 20, service.destination_ip);
}

void lay_out_ids(const auto& field, auto& message) {
  field({0, 0, 32}, message.sender);
  field({4, 0, 32}, message.receiver);
}

void lay_out(const auto& field, Req& req) {
  field({0, 0, 32}, req.sender);
  field.octets(16, req.guid);
  field({32, 0, 24}, req.qp);
  field({35, 0, 8}, req.responder_resources);
  field({39, 0, 8}, req.initiator_depth);
  field({43, 0, 5}, req.receiver_timeout);
  field({43, 5, 2}, req.transport);
  field({43, 7, 1}, req.flow_control);
  field({44, 0, 24}, req.psn);
  field({47, 0, 5}, req.sender_timeout);
  field({47, 5, 3}, req.retry_count);
  field({48, 0, 16}, req.pkey);
  field({50, 0, 4}, req.mtu);
  field({50, 5, 3}, req.rnr_retry_count);
  field({51, 0, 4}, req.max_retries);
  field({51, 4, 1}, req.srq);
  field({51, 5, 3}, req.extended_transport);
  field({52, 0, 16}, req.sender_lid);
  field({54, 0, 16}, req.receiver_lid);
  field.octets(56, req.sender_gid.bytes);
  field.octets(72, req.receiver_gid.bytes);
  field({88, 0, 20}, req.flow_label);
  field({92, 0, 8}, req.traffic_class);
  field({93, 0, 8}, req.hop_limit);
  field({94, 0, 4}, req.service_level);
  field({95, 0, 5}, req.ack_timeout);
  lay_out_service(field, req.service, 140);
  field.octets(176, req.private_data);
}

void lay_out(const auto& field, Mra& mra) {
  lay_out_ids(field, mra);
  field({8, 0, 2}, mra.subject);
  field({9, 0, 5}, mra.service_timeout);
}

void lay_out(const auto& field, Rej& rej) {
  lay_out_ids(field, rej);
  field({8, 0, 2}, rej.subject);
  field({9, 0, 7}, rej.info_length);
  field({10, 0, 16}, rej.reason);
  field.octets(12, rej.info);
  field.octets(84, rej.private_data);
}

void lay_out(const auto& field, Rep& rep) {
  lay_out_ids(field, rep);
  field({12, 0, 24}, rep.qp);
  field({16, 0, 24}, rep.xrc_qp);
  field({20, 0, 24}, rep.psn);
  field({24, 0, 8}, rep.responder_resources);
  field({25, 0, 8}, rep.initiator_depth);
  field({26, 0, 5}, rep.ack_delay);
  field({26, 7, 1}, rep.flow_control);
  field({27, 0, 3}, rep.rnr_retry_count);
  field({27, 3, 1}, rep.srq);
  field.octets(28, rep.guid);
  field.octets(36, rep.private_data);
}

void lay_out(const auto& field, Rtu& rtu) { lay_out_ids(field, rtu); }

void lay_out(const auto& field, Dreq& dreq) {
  lay_out_ids(field, dreq);
  field({8, 0, 24}, dreq.receiver_qp);
}

void lay_out(const auto& field, Drep& drep) { lay_out_ids(field, drep); }

void lay_out(const auto& field, SidrReq& req) {
  field({0, 0, 32}, req.sender);
  field({4, 0, 16}, req.pkey);
  lay_out_service(field, req.service, 16);
  field.octets(52, req.private_data);
}

void lay_out(const auto& field, SidrRep& rep) {
  field({0, 0, 32}, rep.receiver);
  field({4, 0, 8}, rep.status);
  field({8, 0, 24}, rep.qp);
  field({12, 0, 48}, rep.space);
  field({18, 0, 16}, rep.port);
  field({20, 0, 32}, rep.qkey);
  field.octets(96, rep.private_data);
}

template <size_t... Index>
constexpr auto blank_bodies(std::index_sequence<Index...> /*indices*/) {
  return std::array{Message::Body(std::in_place_index<Index>)...};
}

constexpr auto kBlankBodies =
    blank_bodies(std::make_index_sequence<std::variant_size_v<Message::Body>>());

/// In the RDMA IP CM header an IPv4 address is padded with zeros, not with a GID's ::ffff prefix.
Octets<16> service_form(const IpAddress& address) {
  if (!address.is_v4()) return address.bytes;
  Octets<16> octets{};
  store(&octets[12], address.v4());
  return octets;
}

IpAddress address_form(const Octets<16>& octets, uint8_t ip_version) {
  return ip_version == 4 ? IpAddress::from_v4(load<Ipv4Bytes>(&octets[12])) : IpAddress{octets};
}

}  // namespace

Service Service::of(PortSpace space, const Route& route) {
  return {.space = static_cast<uint16_t>(space),
          .port = route.destination.port,
          .ip_version = route.destination.ip.is_v4() ? uint8_t{4} : uint8_t{6},
          .source_port = route.source.port,
          .source_ip = service_form(route.source.ip),
          .destination_ip = service_form(route.destination.ip)};
}

bool Service::is_well_formed() const {
  return version == 0 && (ip_version == 4 || ip_version == 6);
}

SocketAddress Service::source() const { return {address_form(source_ip, ip_version), source_port}; }

SocketAddress Service::destination() const {
  return {address_form(destination_ip, ip_version), port};
}

CommId Message::sender() const {
  return std::visit(
      [](const auto& message) {
        if constexpr (requires { message.sender; }) return message.sender;
        return CommId{};
      },
      body);
}

CommId Message::receiver() const {
  return std::visit(
      [](const auto& message) {
        if constexpr (requires { message.receiver; }) return message.receiver;
        return CommId{};
      },
      body);
}

Mad encode(const Message& message) {
  Mad mad{};
  store(mad.data(), kPreamble);
  store(&mad[kTransactionOffset], Be64(message.transaction));
  store(&mad[kAttributeOffset],
        Be16(static_cast<uint16_t>(kFirstAttribute + message.body.index())));
  std::visit([&mad](auto body) { lay_out(Writer{mad}, body); }, message.body);
  return mad;
}

std::optional<Message> decode(const Mad& mad) {
  const size_t index = load<Be16>(&mad[kAttributeOffset]) - kFirstAttribute;
  if (load<Octets<4>>(mad.data()) != kPreamble || index >= kBlankBodies.size()) return {};
  Message message{load<Be64>(&mad[kTransactionOffset]), kBlankBodies[index]};
  std::visit([&mad](auto& body) { lay_out(Reader{mad}, body); }, message.body);
  return message;
}

void check_private_data(Bytes data, size_t room) {
  if (data.size() > room) {
    refuse(EINVAL, "private_data_len is ", data.size(), ", but this message holds at most ", room,
           " bytes");
  }
}

void set_private_data(MutableBytes field, Bytes data) {
  check_private_data(data, field.size());
  std::ranges::copy(data, field.begin());
}

}  // namespace uroce::cm
