// Turns the datagrams of a socket into the frames that were on the wire.
#pragma once

#include <netinet/in.h>

#include <functional>
#include <memory>

#include "pmd/udp/control_messages.h"
#include "pmd/udp/icrc_change.h"
#include "pmd/udp/udp_network.h"
#include "roce/wire/icrc.h"
#include "roce/wire/inet.h"

namespace uroce::udp {

class Receiver {
 public:
  Receiver(const UdpNetwork& network, Counters& counters);

  /// Whether datagrams have been read that next_burst() has not finished.
  [[nodiscard]] bool has_datagrams() const { return next_ < count_; }

  /// Reads what waits at the socket. It must have no datagrams.
  void read(int socket);

  /// The frames stay valid until the next call.
  std::span<const wire::RxFrame> next_burst();

  /// Gets each datagram from our own address that is too short to be RoCE, and returns whether it
  /// understood it.
  std::function<bool(Bytes)> on_short_datagram;

 private:
  static constexpr size_t kMaxDatagramSize = 65536;
  static constexpr size_t kMaxHeaderSize = 64;

  struct Slot {
    sockaddr_in6 source;
    iovec data;
    ControlBuffer control;
  };

  struct Buffers {
    /// The extra cache line keeps the starts of the datagrams out of each other's cache sets.
    alignas(64) std::array<std::array<uint8_t, kMaxDatagramSize + 64>, wire::kBurstSize> datagrams;
    std::array<uint8_t, wire::kBurstSize * wire::kMaxFrameSize> frames;
  };

  /// The datagram that is being cut into packets.
  struct Datagram {
    Bytes rest;
    size_t segment_size = 0;
    IpAddress source;
    IpAddress destination;
    uint16_t source_port = 0;
    uint8_t traffic_class = 0;
    uint8_t hop_limit = 0;
    /// Ethernet, IP and UDP, for a segment of `headers_for` bytes with identification 0.
    std::array<uint8_t, kMaxHeaderSize> headers;
    size_t header_size = 0;
    size_t headers_for = 0;
  };

  /// Fills in `datagram_`. False if the datagram is dropped.
  bool open(mmsghdr& message);
  void build_headers(size_t segment_size);
  /// Adds the datagram's next segments to the burst, while they are of one size.
  void add_segments();
  /// Makes a frame's identification and ICRC the sender's. False if no identification fits.
  /// With `has_siblings` a table is worth building for the packet's size.
  bool settle_id(MutableBytes packet, uint32_t received_icrc, bool has_siblings);
  void note_bad_icrc(const Syndrome& syndrome);

  const UdpNetwork& network_;
  Counters& counters_;
  std::unique_ptr<Buffers> buffers_ = std::make_unique_for_overwrite<Buffers>();
  size_t next_ = 0;
  size_t count_ = 0;
  /// How many datagrams to ask for: few while they are large, so that they stay in the cache.
  unsigned batch_ = wire::kBurstSize;
  Datagram datagram_;
  /// The IPv4 identification of the next packet, if it is the next segment of the same datagram.
  uint16_t expected_id_ = 0;
  SegmentIdChanges id_changes_;
  /// The latest syndrome of a bad ICRC, by a hash of the source port.
  std::array<uint16_t, 16> syndromes_{};

  size_t burst_size_ = 0;
  uint8_t* next_frame_ = nullptr;
  std::array<wire::RxFrame, wire::kBurstSize> burst_;
  std::array<mmsghdr, wire::kBurstSize> messages_{};
  std::array<Slot, wire::kBurstSize> slots_{};
};

}  // namespace uroce::udp
