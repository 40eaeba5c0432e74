// Packets of one QP that go out back to back. All their headers are written before any is sealed,
// since a CPU stalls when it reads back what it has only just stored.
#pragma once

#include "roce/resource/memory.h"
#include "roce/transport/engine.h"

namespace uroce::roce {

class Train {
 public:
  /// Whether the QP's packets all fit its path, and need no pause between them.
  static bool suits(const Qp& qp) {
    constexpr uint32_t kMostBesidePayload =
        sizeof(wire::Bth) + sizeof(wire::Reth) + sizeof(wire::Immediate) + wire::kIcrcSize;
    return !qp.pacer.limits() && qp.transport != wire::Transport::ud &&
           qp.path.header_size() + kMostBesidePayload + qp.attributes.mtu() <=
               qp.path.frame_limit();
  }

  Train(Engine& engine, Qp& qp)
      : engine_(engine),
        qp_(qp),
        frames_(engine.outbox().next_frames()),
        header_size_(qp.path.header_size()),
        ip_offset_(qp.path.ip_offset()),
        flags_(qp.attributes.migration == IBV_MIG_MIGRATED ? wire::Bth::kMigrated : 0),
        pkey_(engine.resources().pkeys[qp.attributes.pkey_index]),
        peer_(value_of(qp.attributes.peer)) {}

  [[nodiscard]] uint32_t size() const { return size_; }

  /// Needs room in the outbox. Returns where the BTH is, for the extension headers to follow.
  uint8_t* add(wire::BthFields bth, Bytes payload) {
    const auto payload_size = static_cast<uint32_t>(payload.size());
    const uint32_t pad = wire::pad_for(payload_size);
    const uint32_t transport_size = wire::kOpcodes[bth.opcode].size;
    const uint32_t udp_payload = transport_size + payload_size + pad + wire::kIcrcSize;
    uint8_t* frame = frames_[size_].data;
    frames_[size_].size = header_size_ + udp_payload;
    opcodes_[size_] = bth.opcode;
    original_ = size_;
    jobs_[size_++] = {frame + ip_offset_, payload.data(),
                      header_size_ - ip_offset_ + transport_size, payload_size};

    if (udp_payload == model_size_) {
      std::memcpy(frame, model_, sizeof(Path::Headers));
    } else {
      qp_.path.write_headers(frame, udp_payload);
      model_ = frame;
      model_size_ = udp_payload;
    }
    bth.flags |= static_cast<uint8_t>(pad << wire::Bth::kPadShift);
    uint8_t* transport = frame + header_size_;
    bth.store_over(transport, flags_);
    store(transport + offsetof(wire::Bth, pkey), pkey_);
    store(transport + offsetof(wire::Bth, congestion_and_qp), peer_);
    return transport;
  }

  /// Adds a packet like the last one that add() made, with as much payload. It has that one's BTH.
  uint8_t* repeat(uint32_t ack_request_and_psn, const uint8_t* payload) {
    const uint32_t index = size_++;
    const uint32_t original = original_;
    uint8_t* frame = frames_[index].data;
    uint8_t* transport = frame + header_size_;
    frames_[index].size = frames_[original].size;
    jobs_[index] = {frame + ip_offset_, payload, jobs_[original].header_size,
                    jobs_[original].payload_size};
    const uint8_t* headers = frames_[original].data;
    opcodes_[index] = opcodes_[original];
    std::memcpy(frame, headers, sizeof(Path::Headers) + sizeof(wire::Bth));
    store(transport + offsetof(wire::Bth, ack_request_and_psn), Be32(ack_request_and_psn));
    return transport;
  }

  /// Copies the payloads in and posts the packets. If any memory faults, it posts none.
  [[nodiscard]] bool depart() {
    if (!memory::copy_and_seal_all({jobs_.data(), size_})) return false;
    engine_.post(qp_, {opcodes_.data(), size_});
    return true;
  }

 private:
  Engine& engine_;
  Qp& qp_;
  wire::TxFrame* frames_;
  const uint32_t header_size_;
  const uint32_t ip_offset_;
  const uint8_t flags_;
  const Be16 pkey_;
  const Be32 peer_;
  uint32_t size_ = 0;
  uint32_t original_ = 0;
  /// An earlier frame, whose headers serve any that is as long.
  uint32_t model_size_ = 0;
  const uint8_t* model_ = nullptr;
  std::array<uint8_t, wire::kBurstSize> opcodes_;
  std::array<wire::Unsealed, wire::kBurstSize> jobs_;
};

}  // namespace uroce::roce
