// The burst of frames that an engine is filling. Requests, responses, ACKs and management
// datagrams all go through it, in three steps:
//
// - start() names the route, borrows one of the link's buffers, and writes the headers to the BTH.
// - add() takes the packet, and notes where its payload is.
// - seal() copies the payloads in and appends the ICRCs, for all packets added so far.
#pragma once

#include <tuple>
#include <utility>

#include "roce/resource/memory.h"
#include "roce/transport/counters.h"
#include "roce/transport/path.h"
#include "roce/wire/link.h"

namespace uroce::roce {

/// What differs between the packets of a flow.
struct PacketFields {
  uint8_t opcode;
  uint32_t ack_request_and_psn;
  uint32_t payload_size = 0;
  /// The BTH's solicited event bit, or 0.
  uint32_t flags = 0;

  [[nodiscard]] uint32_t udp_payload() const {
    return wire::kOpcodes[opcode].size + payload_size + wire::pad_for(payload_size) +
           wire::kIcrcSize;
  }
};

/// A packet between start() and add(). The caller writes the extension headers.
struct TxPacket {
  uint8_t* ip;
  uint8_t* transport;
  /// Where the payload belongs.
  uint8_t* payload;
  size_t frame_size;
  uint32_t payload_size;
  uint8_t opcode;
  bool is_carried;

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
    first_frame_ = frame_ = frames.data();
    end_ = frame_ + frames.size();
    unsealed_ = job_ = jobs_.data();
  }

  [[nodiscard]] uint32_t size() const { return frame_ - first_frame_; }
  [[nodiscard]] bool is_empty() const { return frame_ == first_frame_; }
  [[nodiscard]] uint32_t room() const { return end_ - frame_; }
  [[nodiscard]] bool is_full() const { return frame_ == end_; }
  /// The size of the last frame. The batch must not be empty.
  [[nodiscard]] uint32_t last_frame_size() const { return frame_[-1].size; }

  /// Whether the path carries the packet. If not, add() drops it.
  [[gnu::always_inline]] static bool fits(const Path& path, const PacketFields& fields) {
    return path.carries(path.header_size() + fields.udp_payload());
  }

  /// The batch must have room. A packet that is never added leaves no trace.
  [[gnu::always_inline]] TxPacket start(const Path& path, const PacketFields& fields) {
    const bool is_carried = fits(path, fields);
    const size_t header_size = path.header_size();
    const size_t frame_size = header_size + fields.udp_payload();
    uint8_t* frame = frame_->data;
    frame_->size = frame_size;
    if (!is_carried || has_queue_per_route_) [[unlikely]] {
      frame = buffer_for(path);
    }
    uint8_t* transport = frame + header_size;
    uint8_t* payload = transport + wire::kOpcodes[fields.opcode].size;
    const uint32_t pad = wire::pad_for(fields.payload_size);
    uint8_t* ip = path.write_headers(
        frame, transport, fields.udp_payload(),
        {fields.opcode, fields.ack_request_and_psn, fields.flags | pad << wire::Bth::kPadShift});
    return {ip, transport, payload, frame_size, fields.payload_size, fields.opcode, is_carried};
  }

  /// `payload` must stay valid until seal(). The frame is counted in `sent` as well as for the
  /// port. False if the path cannot carry it, so that it is dropped.
  [[gnu::always_inline]] bool add(const Path& path, const TxPacket& packet, const uint8_t* payload,
                                  Traffic& sent) {
    last_bth_ = packet.transport;
    if (!packet.is_carried) [[unlikely]] {
      drop(path);
      return false;
    }
    *job_++ = {packet.ip, payload, static_cast<uint32_t>(packet.payload - packet.ip),
               packet.payload_size};
    ++frame_;
    counters_.sent_by_opcode[packet.opcode].add(packet.frame_size);
    sent.add(packet.frame_size);
    return true;
  }

  /// As add(), for a packet whose payload the caller has copied in.
  [[gnu::always_inline]] bool add_filled(const Path& path, TxPacket packet, Traffic& sent) {
    packet.payload += std::exchange(packet.payload_size, 0);
    return add(path, packet, nullptr, sent);
  }

  /// Sets AckReq in the packet that was added last, which is not yet sealed.
  void set_ack_request() {
    last_bth_[offsetof(wire::Bth, ack_request_and_psn)] |= wire::Bth::kAckRequest >> 24;
  }

  /// The same for the last packet of the batch, once that is sealed, if it is the path's packet
  /// with `psn`. The ICRC covers AckReq.
  [[gnu::cold]] void set_ack_request_and_reseal(const Path& path, Psn psn);

  /// Uses up a frame's room without sending one, which bounds the work of a poll step.
  void skip() { --end_; }

  /// Returns null, or else the BTH of the first packet whose payload is in memory that faults. That
  /// packet and the later ones leave the batch, and are taken off `sent` again. So whoever adds
  /// payloads in registered memory seals before anybody else adds a packet.
  [[nodiscard]] const uint8_t* seal(Traffic& sent) {
    if (!memory::copy_and_seal_all(unsealed_, job_)) [[unlikely]] {
      return cut_at_fault(sent);
    }
    unsealed_ = job_;
    return nullptr;
  }

  /// Seals the packets that are left, whose payloads are in the engine's memory and cannot fault.
  void close() {
    if (unsealed_ != job_) std::ignore = memory::copy_and_seal_all(unsealed_, job_);
  }

 private:
  /// A frame that has no route, or is too long for the link, is built in a scratch buffer and then
  /// dropped. Any other goes where the link wants the frames of its route.
  uint8_t* buffer_for(const Path& path);
  [[gnu::cold]] void drop(const Path& path);
  [[gnu::cold]] const uint8_t* cut_at_fault(Traffic& sent);

  // `frame_` and `job_` are those of the next packet.
  wire::TxFrame* first_frame_ = nullptr;
  wire::TxFrame* frame_ = nullptr;
  wire::TxFrame* end_ = nullptr;
  wire::Unsealed* unsealed_ = nullptr;
  wire::Unsealed* job_ = nullptr;
  uint8_t* last_bth_ = nullptr;
  bool has_queue_per_route_;
  wire::Link& link_;
  PortCounters& counters_;
  std::array<wire::Unsealed, wire::kBurstSize> jobs_{};
  std::array<uint8_t, wire::kMaxFrameSize> scratch_{};
};

}  // namespace uroce::roce
