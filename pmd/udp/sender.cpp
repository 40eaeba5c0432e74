#include "pmd/udp/sender.h"

#include <linux/filter.h>
#include <netinet/in.h>
#include <netinet/udp.h>

#include <random>

#include "pmd/kernel/no_cancel.h"
#include "roce/wire/headers.h"
#include "roce/wire/inet.h"

namespace uroce::udp {
namespace {

/// Packets to a neighbour that does not answer fill a socket's buffer for seconds, and must not
/// hold up those to others for that long.
constexpr Duration kLongestStall = std::chrono::milliseconds(100);

size_t ip_header_size(const IpAddress& address) {
  return address.is_v4() ? sizeof(wire::Ipv4) : sizeof(wire::Ipv6);
}

}  // namespace

Sender::Sender(const Endpoint& endpoint, const Options& options, const UdpNetwork& network,
               Poller& poller, Counters& counters)
    : endpoint_(endpoint),
      network_(network),
      poller_(poller),
      counters_(counters),
      errors_(network, counters) {
  for (uint32_t i = 0; i < kSockets; ++i) {
    sockets_[i] = open_socket(options);
    poller_.add(sockets_[i].descriptor, {Poller::Kind::sender, i}, 0);
  }
  segments_ = options.offload &&
              set_socket_option(sockets_[0].descriptor.get(), IPPROTO_UDP, UDP_SEGMENT, 0);
  for (size_t i = 0; i < kCapacity; ++i) frames_[i].data = buffers_->frames[i].data();
}

// It is never connected: only then does Linux give identification 0 to a packet with DF, and 0, 1,
// 2 and so on to the segments of a datagram.
Sender::Socket Sender::open_socket(const Options& options) const {
  constexpr uint16_t kFirstRoceSourcePort = 0xC000;
  constexpr int kSendBufferSize = 1 << 20;
  constexpr int kDraws = 256;
  Socket socket{endpoint_.open_socket()};
  const int fd = socket.descriptor.get();
  sock_filter drop_all{.code = BPF_RET | BPF_K, .k = 0};
  set_socket_option(fd, SOL_SOCKET, SO_ATTACH_FILTER, sock_fprog{1, &drop_all});
  set_socket_option(fd, SOL_SOCKET, SO_SNDBUF, kSendBufferSize);
  set_socket_option(fd, IPPROTO_IP, IP_MTU_DISCOVER, IP_PMTUDISC_DO);
  set_socket_option(fd, IPPROTO_IPV6, IPV6_MTU_DISCOVER, IPV6_PMTUDISC_DO);
  set_socket_option(fd, IPPROTO_IP, IP_RECVERR, 1);
  set_socket_option(fd, IPPROTO_IPV6, IPV6_RECVERR, 1);
  // RoCE asks for a UDP checksum of 0, which segmentation does not allow.
  if (!options.offload) {
    set_socket_option(fd, SOL_SOCKET, SO_NO_CHECK, 1);
    set_socket_option(fd, IPPROTO_UDP, UDP_NO_CHECK6_TX, 1);
  }
  std::random_device random;
  for (int draw = 0; draw < kDraws; ++draw) {
    socket.port = static_cast<uint16_t>(kFirstRoceSourcePort | random());
    if (endpoint_.bind(socket.descriptor, socket.port)) return socket;
    if (errno != EADDRINUSE) break;
  }
  refuse_with_errno("cannot take a UDP source port on ", endpoint_.name());
}

std::span<wire::TxFrame> Sender::reserve() {
  if (full_ != nullptr) return {};
  return std::span(frames_).subspan(used_, std::min(wire::kBurstSize, kCapacity - used_));
}

void Sender::queue(size_t count) {
  for (const wire::TxFrame& frame : std::span(frames_).subspan(used_, count)) {
    if (frame.size == 0) continue;
    ++(take_apart(frame, packets_[queued_]) ? queued_ : counters_.tx_discards);
  }
  used_ += count;
}

bool Sender::take_apart(const wire::TxFrame& frame, Packet& packet) const {
  const uint16_t type = load<wire::Ethernet>(frame.data).type;
  uint8_t* at = frame.data + sizeof(wire::Ethernet);
  Flow& flow = packet.flow;
  uint16_t id = 0;
  uint8_t protocol = 0;
  if (type == wire::kEtherTypeIpv4) {
    const auto ip = load<wire::Ipv4>(at);
    flow = {IpAddress::from_v4(ip.source), IpAddress::from_v4(ip.destination), 0, ip.traffic_class,
            ip.hop_limit};
    id = ip.id;
    protocol = ip.protocol;
    at += sizeof ip;
  } else if (type == wire::kEtherTypeIpv6) {
    const auto ip = load<wire::Ipv6>(at);
    flow = {ip.source, ip.destination, 0, static_cast<uint8_t>(ip.version_class_flow >> 20),
            ip.hop_limit};
    protocol = ip.protocol;
    at += sizeof ip;
  }
  const auto udp = load<wire::Udp>(at);
  at += sizeof udp;
  const uint8_t* end = frame.data + frame.size;
  const size_t packet_size = frame.size - sizeof(wire::Ethernet);
  if (protocol != wire::kProtocolUdp || udp.destination_port != wire::kRocePort ||
      at + sizeof(wire::Bth) + wire::kIcrcSize > end || packet_size % 4 != 0 ||
      packet_size > kMaxMtu || !network_.is_ours(flow.source)) {
    return false;
  }
  flow.source_port = udp.source_port;
  flow.qp = load<wire::Bth>(at).qp();
  packet.segment = {at, static_cast<size_t>(end - at)};
  packet.icrc = load<uint32_t>(end - wire::kIcrcSize);
  if (id != 0) packet.icrc ^= icrc_change(id, offsetof(wire::Ipv4, id), packet_size);
  return true;
}

void Sender::flush(Time now) {
  if (used_ == 0) return;
  const NoCancel no_cancel;
  while (sent_ < queued_) {
    Socket& socket = socket_of(packets_[sent_].flow);
    const int count = sendmmsg(socket.descriptor.get(), messages_.data(), prepare(socket), 0);
    if (count < 0) {
      if (!recover(socket, errno, now)) return wait_for(&socket);
      continue;
    }
    socket.give_up = kNever;
    icmp_retries_ = 0;
    counters_.udp_tx_datagrams += count;
    for (const Datagram& datagram : std::span(datagrams_).first(count)) sent_ += datagram.packets;
  }
  used_ = queued_ = sent_ = unsegmented_ = 0;
  wait_for(nullptr);
}

size_t Sender::prepare(const Socket& socket) {
  next_piece_ = pieces_.data();
  next_copy_ = buffers_->copies.data();
  size_t count = 0;
  for (size_t next = sent_;
       next < queued_ && count < messages_.size() && &socket_of(packets_[next].flow) == &socket;
       ++count) {
    const auto packets = std::span(packets_).subspan(next, count_segments(next));
    msghdr& message = messages_[count].msg_hdr;
    mend_icrcs(packets, socket.port);
    address(packets, datagrams_[count], message);
    gather(packets, message);
    next += packets.size();
  }
  return count;
}

// The segments of a datagram are of one size, but the last may be shorter.
size_t Sender::count_segments(size_t first) const {
  constexpr size_t kMaxPayload = UINT16_MAX - sizeof(wire::Ipv6) - sizeof(wire::Udp);
  if (!segments_ || first < unsegmented_) return 1;
  const Packet& model = packets_[first];
  const size_t size = model.segment.size();
  const size_t most = std::min({queued_ - first, kMaxSegments, kMaxPayload / size});
  size_t count = 1;
  while (count < most) {
    const Packet& packet = packets_[first + count];
    if (packet.segment.size() > size || packet.flow != model.flow) break;
    ++count;
    if (packet.segment.size() < size) break;
  }
  return count;
}

void Sender::mend_icrcs(std::span<const Packet> packets, uint16_t port) {
  const Flow& flow = packets.front().flow;
  const size_t ip_size = ip_header_size(flow.destination);
  const auto port_change = [&](size_t size) {
    return icrc_change(flow.source_port ^ port, ip_size + offsetof(wire::Udp, source_port), size);
  };
  const bool has_id = flow.destination.is_v4();
  const size_t usual_size = ip_size + sizeof(wire::Udp) + packets.front().segment.size();
  const uint32_t usual_change = port_change(usual_size);
  for (uint16_t index = 0; const Packet& packet : packets) {
    const size_t size = ip_size + sizeof(wire::Udp) + packet.segment.size();
    const uint16_t id = has_id ? index++ : 0;
    const uint32_t change =
        size == usual_size ? usual_change ^ id_changes_.of(id, size)
                           : port_change(size) ^ icrc_change(id, offsetof(wire::Ipv4, id), size);
    store(packet.segment.last(wire::kIcrcSize).data(), packet.icrc ^ change);
  }
}

void Sender::address(std::span<const Packet> packets, Datagram& datagram, msghdr& message) const {
  const Flow& flow = packets.front().flow;
  datagram.packets = packets.size();
  datagram.destination = endpoint_.socket_address(flow.destination, wire::kRocePort);
  message = {.msg_name = &datagram.destination,
             .msg_namelen = sizeof(sockaddr_in6),
             .msg_control = &datagram.control};
  const bool is_v4 = flow.destination.is_v4();
  const int level = is_v4 ? IPPROTO_IP : IPPROTO_IPV6;
  add_control_message(message, level, is_v4 ? IP_TOS : IPV6_TCLASS, int{flow.traffic_class});
  add_control_message(message, level, is_v4 ? IP_TTL : IPV6_HOPLIMIT, int{flow.hop_limit});
  if (packets.size() > 1) {
    add_control_message(message, IPPROTO_UDP, UDP_SEGMENT,
                        static_cast<uint16_t>(packets.front().segment.size()));
  }
  // Unicast from a socket that is bound to the address needs no more.
  if (endpoint_.address() && !flow.destination.is_multicast()) return;
  const uint32_t interface = endpoint_.interface_index();
  if (is_v4) {
    add_control_message(
        message, level, IP_PKTINFO,
        in_pktinfo{static_cast<int>(interface), std::bit_cast<in_addr>(flow.source.v4())});
  } else {
    add_control_message(message, level, IPV6_PKTINFO,
                        in6_pktinfo{std::bit_cast<in6_addr>(flow.source), interface});
  }
}

void Sender::gather(std::span<const Packet> packets, msghdr& message) {
  message.msg_iov = next_piece_;
  if (packets.front().segment.size() <= kLongestCopied) {
    uint8_t* start = next_copy_;
    for (const Packet& packet : packets)
      next_copy_ = std::ranges::copy(packet.segment, next_copy_).out;
    *next_piece_++ = {start, static_cast<size_t>(next_copy_ - start)};
  } else {
    for (const Packet& packet : packets)
      *next_piece_++ = {packet.segment.data(), packet.segment.size()};
  }
  message.msg_iovlen = next_piece_ - message.msg_iov;
}

bool Sender::recover(Socket& socket, int code, Time now) {
  const size_t count = datagrams_.front().packets;
  if (code == EAGAIN) {
    if (socket.give_up == kNever) socket.give_up = now + kLongestStall;
    if (now < socket.give_up) return false;
    counters_.tx_discards += count;
    sent_ += count;
    return true;
  }
  // The error may have been about an earlier packet. But this one may cause an ICMP error at each
  // try, as under a firewall rule of this host that rejects it.
  constexpr int kMostRetries = 3;
  if (errors_.read_queue(socket.descriptor.get()) && ++icmp_retries_ <= kMostRetries) return true;
  icmp_retries_ = 0;
  // Linux gives EIO where it cannot segment: with IPsec, and before 6.11 without checksum offload.
  if (count > 1 && (code == EIO || code == EINVAL || code == EMSGSIZE)) {
    unsegmented_ = sent_ + count;
    return true;
  }
  const Packet& packet = packets_[sent_];
  const size_t size =
      ip_header_size(packet.flow.destination) + sizeof(wire::Udp) + packet.segment.size();
  errors_.note_refusal(code, packet.flow.source, packet.flow.destination, size);
  sent_ += count;
  return true;
}

void Sender::wait_for(Socket* socket) {
  if (socket == full_) return;
  const auto watch = [this](const Socket& one, uint32_t events) {
    const auto index = static_cast<uint32_t>(&one - sockets_.data());
    poller_.change(one.descriptor, {Poller::Kind::sender, index}, events);
  };
  if (full_ != nullptr) watch(*full_, 0);
  if (socket != nullptr) watch(*socket, EPOLLOUT);
  full_ = socket;
  has_backlog_ = socket != nullptr;
}

}  // namespace uroce::udp
