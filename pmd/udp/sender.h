// Sends the engine's frames as UDP datagrams, with each ICRC corrected for the headers that the
// kernel will write.
#pragma once

#include <memory>

#include "pmd/udp/control_messages.h"
#include "pmd/udp/icrc_change.h"
#include "pmd/udp/send_errors.h"

namespace uroce::udp {

class Sender {
 public:
  /// Throws Error.
  Sender(const Endpoint& endpoint, const Options& options, const UdpNetwork& network,
         Poller& poller, Counters& counters);

  /// As Link::reserve().
  std::span<wire::TxFrame> reserve();
  /// Queues the first `count` frames of the last reserve(), but for those of size 0.
  void queue(size_t count);
  /// Sends the queued frames, or as many as the sockets take.
  void flush(Time now);

  /// Whether frames wait for a socket that takes nothing.
  [[nodiscard]] const bool& has_backlog() const { return has_backlog_; }
  /// When flush() gives up on a socket that takes nothing.
  [[nodiscard]] Time deadline() const { return full_ != nullptr ? full_->give_up : kNever; }

  /// The poller has named the socket.
  void read_errors(uint32_t index) { errors_.read_queue(sockets_[index].descriptor.get()); }

 private:
  /// Each has its own source port, which spreads QPs over routes and receive queues.
  static constexpr size_t kSockets = 8;
  static constexpr size_t kCapacity = 4 * wire::kBurstSize;
  /// Copying a segment this short costs less than the kernel's step from one iovec to the next.
  static constexpr size_t kLongestCopied = 512;

  struct Socket {
    Descriptor descriptor;
    uint16_t port = 0;
    /// Set while its buffer is full. From then on it drops what it has no room for.
    Time give_up = kNever;
  };

  /// What the packets of one datagram have in common.
  struct Flow {
    IpAddress source;
    IpAddress destination;
    /// The UDP source port for which the engine computed the ICRC.
    uint16_t source_port;
    uint8_t traffic_class;
    uint8_t hop_limit;
    /// The receiving kernel gives a whole datagram to the process that has its first packet's QP.
    QpNumber qp;

    bool operator==(const Flow&) const = default;
  };

  struct Packet {
    Flow flow;
    /// What follows the UDP header.
    MutableBytes segment;
    /// The ICRC for identification 0 and the flow's source port.
    uint32_t icrc;
  };

  struct Datagram {
    sockaddr_storage destination;
    ControlBuffer control;
    size_t packets;
  };

  struct Buffers {
    alignas(64) std::array<std::array<uint8_t, wire::kMaxFrameSize>, kCapacity> frames;
    std::array<uint8_t, kCapacity * kLongestCopied> copies;
  };

  [[nodiscard]] Socket open_socket(const Options& options) const;
  /// False if it is no RoCE frame from one of our addresses.
  bool take_apart(const wire::TxFrame& frame, Packet& packet) const;
  Socket& socket_of(const Flow& flow) { return sockets_[flow.source_port % kSockets]; }

  /// Prepares the datagrams of the next packets that use this socket. Returns how many.
  size_t prepare(const Socket& socket);
  /// How many packets from `first` on can be the segments of one datagram.
  [[nodiscard]] size_t count_segments(size_t first) const;
  void mend_icrcs(std::span<const Packet> packets, uint16_t port);
  void gather(std::span<const Packet> packets, msghdr& message);
  void address(std::span<const Packet> packets, Datagram& datagram, msghdr& message) const;
  /// Deals with the errno of the first prepared datagram. False if the packets must wait.
  bool recover(Socket& socket, int code, Time now);
  void wait_for(Socket* socket);

  const Endpoint& endpoint_;
  const UdpNetwork& network_;
  Poller& poller_;
  Counters& counters_;
  SendErrors errors_;
  bool segments_;
  std::array<Socket, kSockets> sockets_;
  /// The socket that the next packet waits for, if any.
  Socket* full_ = nullptr;
  bool has_backlog_ = false;

  /// How many of `frames_` are in use, how many of `packets_` are queued, and how many were sent.
  size_t used_ = 0;
  size_t queued_ = 0;
  size_t sent_ = 0;
  /// The packets before this go one to a datagram, as the kernel has refused them together.
  size_t unsegmented_ = 0;
  /// How many times in a row an ICMP error has failed the next datagram.
  int icmp_retries_ = 0;
  SegmentIdChanges id_changes_;
  iovec* next_piece_ = nullptr;
  uint8_t* next_copy_ = nullptr;

  std::unique_ptr<Buffers> buffers_ = std::make_unique_for_overwrite<Buffers>();
  std::array<wire::TxFrame, kCapacity> frames_;
  std::array<Packet, kCapacity> packets_;
  std::array<iovec, kCapacity> pieces_;
  std::array<mmsghdr, wire::kBurstSize> messages_;
  std::array<Datagram, wire::kBurstSize> datagrams_;
};

}  // namespace uroce::udp
