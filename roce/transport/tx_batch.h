// The burst of frames that an engine is filling. Requests, responses, ACKs and management
// datagrams all go through it, in three steps:
//
// - start() names the route, borrows one of the link's buffers, and writes the headers to the BTH.
// - add() takes the packet, and notes where its payload is.
// - seal() copies the payloads in and appends the ICRCs, for all packets added so far.
#pragma once

#include <tuple>

#include "roce/resource/memory.h"
#include "roce/transport/counters.h"
#include "roce/transport/path.h"
#include "roce/wire/link.h"

namespace uroce::roce {

/// The fields that all BTHs of a flow share: MigReq, the P_Key and the destination QP.
class FlowBth {
 public:
  static constexpr uint32_t kBecn = 1U << 30;

  FlowBth() = default;
  FlowBth(uint8_t flags, uint16_t pkey, uint32_t congestion_and_qp)
      : first_word_(raw(Be64(uint64_t{flags} << 48 | uint64_t{pkey} << 32 | congestion_and_qp))) {}

  [[nodiscard]] QpNumber qp() const {
    return QpNumber{static_cast<uint32_t>(std::bit_cast<Be64>(first_word_)) & kMask24};
  }

  void write(uint8_t* to, uint8_t opcode, uint32_t flags, uint32_t ack_request_and_psn) const {
    static_assert(std::endian::native == std::endian::little);
    to = store(to, first_word_ | flags << 8 | opcode);
    store(to, Be32(ack_request_and_psn));
  }

 private:
  /// The BTH's first eight bytes, as they lie on the wire.
  uint64_t first_word_ = 0;
};

/// What differs between the packets of a flow.
struct PacketFields {
  uint8_t opcode;
  uint32_t ack_request_and_psn;
  uint32_t payload_size = 0;
  /// The BTH's solicited event bit, or 0.
  uint8_t flags = 0;
};

/// A packet between start() and add(). The caller writes the extension headers.
struct TxPacket {
  /// The IP header, from which the ICRC runs.
  uint8_t* ip;
  uint8_t* transport;
  /// Where the payload belongs.
  uint8_t* payload;
  uint32_t frame_size;
  uint32_t payload_size;
  uint8_t opcode;

  [[nodiscard]] const wire::OpcodeInfo& info() const { return wire::kOpcodes[opcode]; }

  template <class T>
  void put(wire::Header header, const T& value) const {
    store(transport + info().offset(header), value);
  }
};

class TxBatch {
 public:
  TxBatch(wire::Link& link, PortCounters& counters)
      : has_queue_per_route_(link.has_queue_per_route()), link_(link), counters_(counters) {}

  void open(std::span<wire::TxFrame> frames) {
    frames_ = frames.data();
    size_ = sealed_ = 0;
    capacity_ = static_cast<uint32_t>(frames.size());
  }

  [[nodiscard]] uint32_t size() const { return size_; }
  [[nodiscard]] uint32_t room() const { return capacity_ - size_; }
  /// The size of the last frame. The batch must not be empty.
  [[nodiscard]] uint32_t last_frame_size() const { return frames_[size_ - 1].size; }

  /// The batch must have room. A packet that is never added leaves no trace.
  [[gnu::always_inline]] TxPacket start(const Path& path, FlowBth bth, const PacketFields& fields) {
    const uint32_t pad = wire::pad_for(fields.payload_size);
    const uint32_t transport_size = wire::kOpcodes[fields.opcode].size;
    const uint32_t udp_payload = transport_size + fields.payload_size + pad + wire::kIcrcSize;
    const uint32_t frame_size = path.header_size() + udp_payload;
    uint8_t* frame = frames_[size_].data;
    frames_[size_].size = frame_size;
    if (frame_size > path.frame_limit() || has_queue_per_route_) [[unlikely]] {
      frame = buffer_for(path, bth, frame_size);
    }
    uint8_t* ip = frame + path.ip_offset();
    uint8_t* transport = path.write_headers(frame, udp_payload);
    bth.write(transport, fields.opcode, fields.flags | pad << wire::Bth::kPadShift,
              fields.ack_request_and_psn);
    return {ip,         transport,           transport + transport_size,
            frame_size, fields.payload_size, fields.opcode};
  }

  /// `payload` must stay valid until seal(). It is null if the caller has copied the payload in.
  /// The frame is counted in `sent` as well as for the port.
  [[gnu::always_inline]] void add(const Path& path, const TxPacket& packet, const uint8_t* payload,
                                  Traffic& sent) {
    last_bth_ = packet.transport;
    if (packet.frame_size > path.frame_limit()) [[unlikely]] {
      return drop(path.frame_limit() == 0 ? Counter::tx_unreachable : Counter::tx_over_mtu);
    }
    const auto header_size = static_cast<uint32_t>(packet.payload - packet.ip);
    const uint32_t in_place = payload == nullptr ? packet.payload_size : 0;
    jobs_[size_++] = {packet.ip, payload, header_size + in_place, packet.payload_size - in_place};
    counters_.sent_by_opcode[packet.opcode].add(packet.frame_size);
    sent.add(packet.frame_size);
  }

  /// Sets AckReq in the packet that was added last, which is not yet sealed.
  void set_ack_request() {
    last_bth_[offsetof(wire::Bth, ack_request_and_psn)] |= wire::Bth::kAckRequest >> 24;
  }

  /// The same for the last packet of the batch, once that is sealed. The ICRC covers AckReq.
  [[gnu::cold]] void set_ack_request_and_reseal();

  /// Uses up a frame's room without sending one, which bounds the work of a poll step.
  void skip() { --capacity_; }

  /// Returns null, or else the BTH of the first packet whose payload is in memory that faults. That
  /// packet and the later ones leave the batch, and are taken off `sent` again. So whoever adds
  /// payloads in registered memory seals before anybody else adds a packet.
  [[nodiscard]] const uint8_t* seal(Traffic& sent) {
    if (!memory::copy_and_seal_all({&jobs_[sealed_], size_ - sealed_})) [[unlikely]] {
      return cut_at_fault(sent);
    }
    sealed_ = size_;
    return nullptr;
  }

  /// Seals the packets that are left, whose payloads are in the engine's memory and cannot fault.
  void close() {
    if (sealed_ == size_) return;
    std::ignore = memory::copy_and_seal_all({&jobs_[sealed_], size_ - sealed_});
  }

 private:
  /// A frame that has no route, or is too long for the link, is built in a scratch buffer and then
  /// dropped. Any other goes where the link wants the frames of its route.
  uint8_t* buffer_for(const Path& path, FlowBth bth, uint32_t frame_size);
  [[gnu::cold]] void drop(Counter reason);
  [[gnu::cold]] const uint8_t* cut_at_fault(Traffic& sent);

  wire::TxFrame* frames_ = nullptr;
  uint32_t size_ = 0;
  uint32_t sealed_ = 0;
  uint32_t capacity_ = 0;
  uint8_t* last_bth_ = nullptr;
  bool has_queue_per_route_;
  wire::Link& link_;
  PortCounters& counters_;
  /// One more than a burst, so that the end of a full batch can be named.
  std::array<wire::Unsealed, wire::kBurstSize + 1> jobs_{};
  std::array<uint8_t, wire::kMaxFrameSize> scratch_{};
};

}  // namespace uroce::roce
