// The burst of frames that an engine is filling.
#pragma once

#include "roce/transport/path.h"
#include "roce/wire/icrc.h"
#include "roce/wire/link.h"
#include "roce/wire/opcode.h"

namespace uroce::roce {

/// A frame whose headers up to the BTH are written. Its maker puts in the extension headers and the
/// payload, and seals it. If that fails, it just never posts the frame.
struct Draft {
  /// The IP header, from which the ICRC runs.
  uint8_t* packet;
  uint8_t* transport;
  uint32_t frame_size;
  uint8_t opcode;
  /// It is unreachable or too long for the link, and so is as good as lost on the wire.
  bool doomed;

  [[nodiscard]] const wire::OpcodeInfo& info() const { return wire::kOpcodes[opcode]; }
  [[nodiscard]] uint32_t header_size() const {
    return static_cast<uint32_t>(transport - packet) + info().size;
  }

  template <class T>
  void put(wire::Header header, const T& value) const {
    store(transport + info().offset(header), value);
  }

  /// For a payload in the engine's own memory, or none.
  void seal(Bytes payload = {}) const { wire::copy_and_seal(packet, header_size(), payload); }
};

class Outbox {
 public:
  void open(std::span<wire::TxFrame> frames) {
    frames_ = frames.data();
    filled_ = 0;
    room_ = static_cast<uint32_t>(frames.size());
  }

  [[nodiscard]] uint32_t room() const { return room_; }
  [[nodiscard]] uint32_t filled() const { return filled_; }

  /// Needs a filled frame.
  [[nodiscard]] uint32_t last_size() const { return frames_[filled_ - 1].size; }

  /// Needs room. Fills in the BTH's pad count.
  Draft draft(const Path& path, const wire::Bth& bth, uint32_t payload_size) {
    const uint32_t pad = wire::pad_for(payload_size);
    const uint32_t udp_payload =
        wire::kOpcodes[bth.opcode].size + payload_size + pad + wire::kIcrcSize;
    const uint32_t size = path.header_size() + udp_payload;
    const bool doomed = size > path.frame_limit();
    uint8_t* frame = doomed ? scratch_.data() : frames_[filled_].data;
    path.write_headers(frame, udp_payload);
    store(frame + path.header_size(), bth);
    frame[path.header_size() + offsetof(wire::Bth, flags)] =
        bth.flags | pad << wire::Bth::kPadShift;
    return {frame + path.ip_offset(), frame + path.header_size(), size, bth.opcode, doomed};
  }

  void post(const Draft& draft) {
    --room_;
    if (!draft.doomed) frames_[filled_++].size = draft.frame_size;
  }

  /// For a maker of several frames at once, who then posts the first `count` of them.
  [[nodiscard]] wire::TxFrame* next_frames() const { return frames_ + filled_; }
  void post(uint32_t count) {
    room_ -= count;
    filled_ += count;
  }

 private:
  wire::TxFrame* frames_ = nullptr;
  uint32_t filled_ = 0;
  uint32_t room_ = 0;
  std::array<uint8_t, wire::kMaxFrameSize> scratch_{};
};

}  // namespace uroce::roce
