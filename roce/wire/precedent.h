// Most frames of a burst repeat the one before, up to the destination QP. What was checked of that
// one then holds for them too.
#pragma once

#include <algorithm>
#include <atomic>

#include "roce/wire/icrc.h"
#include "roce/wire/link.h"
#include "roce/wire/packet.h"

namespace uroce::wire {

/// What is a frame's own, when the rest repeats its precedent.
struct Follower {
  const uint8_t* transport;
  uint32_t payload_size;
  uint32_t ack_request_and_psn;
  uint32_t frame_size;
  uint8_t opcode;
  uint8_t flags;

  [[nodiscard]] const OpcodeInfo& info() const { return kOpcodes[opcode]; }
  [[nodiscard]] Psn psn() const { return Psn(ack_request_and_psn); }
  [[nodiscard]] Bytes payload() const { return {transport + info().size, payload_size}; }
};

class Precedent {
 public:
  /// A quick guess, which spares a burst of many flows the cost of trying.
  static bool may_follow(const RxFrame& frame, const RxFrame& next) {
    return came_alike(frame, next) &&
           peek_destination(frame.bytes()) == peek_destination(next.bytes());
  }

  /// `packet` is what parse() made of a good frame, which came as `like` did.
  Precedent(const Packet& packet, const RxFrame& like)
      : like_(like),
        ip_(packet.tagged ? sizeof(Ethernet) + sizeof(VlanTag) : sizeof(Ethernet)),
        bth_(ip_ + packet.ip_header.size() + sizeof(Udp)),
        is_v4_(packet.ip_header.size() == sizeof(Ipv4)),
        transport_(transport_of(packet.bth.opcode)),
        layout_(kLayouts[(packet.tagged ? 2 : 0) + (is_v4_ ? 1 : 0)]) {
    const uint8_t* frame = packet.ip_header.data() - ip_;
    for (size_t i = 0; i < kBlocks; ++i) model_[i] = load<Block>(frame + layout_.offsets[i]);
  }

  /// The first few frames, up to one that is of another flow or has any flaw, which parse() can
  /// then name. They are valid until the next call.
  std::span<const Follower> check(std::span<const RxFrame> frames) {
    // So that the payloads are still in the nearest cache when they are placed.
    constexpr size_t kMostBytes = 16 * 1024;
    size_t count = 0;
    for (size_t bytes = 0; count < std::min(frames.size(), kBurstSize) && bytes < kMostBytes;
         ++count) {
      if (!read(frames[count], followers_[count], packets_[count])) break;
      bytes += frames[count].size;
    }
    return {followers_.data(), count_intact({packets_.data(), count})};
  }

  /// Turns the precedent's `packet` into the follower's.
  void fill(const Follower& follower, Packet& packet) {
    packet.bth.opcode = follower.opcode;
    packet.bth.flags = follower.flags;
    packet.bth.ack_request_and_psn = follower.ack_request_and_psn;
    packet.info = &follower.info();
    packet.payload = follower.payload();
    // A copy, as another process may be able to write to the frame.
    std::memcpy(copy_.data(), follower.transport, packet.info->size);
    std::atomic_signal_fence(std::memory_order_seq_cst);
    packet.transport = copy_.data();
  }

 private:
  using Block [[gnu::vector_size(16)]] = uint64_t;
  static constexpr size_t kBlocks = 4;

  /// Which bits must repeat, in blocks that cover the EtherType to the QP number.
  struct Layout {
    alignas(Block) std::array<std::array<uint8_t, sizeof(Block)>, kBlocks> masks;
    std::array<uint8_t, kBlocks> offsets;
  };

  static constexpr auto kLayouts = [] {
    std::array<Layout, 4> layouts{};
    for (size_t index = 0; index < layouts.size(); ++index) {
      const bool is_v4 = index % 2 != 0;
      const size_t ip = sizeof(Ethernet) + (index >= 2 ? sizeof(VlanTag) : 0);
      const size_t udp = ip + (is_v4 ? sizeof(Ipv4) : sizeof(Ipv6));
      const size_t bth = udp + sizeof(Udp);
      HeaderCopy mask;
      mask.fill(0xFF);
      const auto ignore = [&mask](size_t word) { mask[word] = mask[word + 1] = 0; };
      ignore(ip + (is_v4 ? offsetof(Ipv4, total_length) : offsetof(Ipv6, payload_length)));
      if (is_v4) ignore(ip + offsetof(Ipv4, id));
      if (is_v4) ignore(ip + offsetof(Ipv4, checksum));
      ignore(udp + offsetof(Udp, length));
      ignore(udp + offsetof(Udp, checksum));
      mask[bth + offsetof(Bth, opcode)] = kTransportMask;
      mask[bth + offsetof(Bth, flags)] = Bth::kMigrated | Bth::kVersionMask;

      const size_t last = bth + offsetof(Bth, ack_request_and_psn) - sizeof(Block);
      for (size_t i = 0; i < kBlocks; ++i) {
        const size_t offset = std::min(offsetof(Ethernet, type) + i * sizeof(Block), last);
        layouts[index].offsets[i] = static_cast<uint8_t>(offset);
        std::copy_n(&mask[offset], sizeof(Block), layouts[index].masks[i].begin());
      }
    }
    return layouts;
  }();

  static bool came_alike(const RxFrame& one, const RxFrame& other) {
    constexpr size_t kHow = offsetof(RxFrame, stripped_vlan);
    static_assert(sizeof(RxFrame) == kHow + sizeof(uint32_t));
    return std::memcmp(reinterpret_cast<const char*>(&one) + kHow,
                       reinterpret_cast<const char*>(&other) + kHow, sizeof(uint32_t)) == 0;
  }

  bool read(const RxFrame& frame, Follower& follower, Unchecked& packet) const {
    const uint8_t* data = frame.data;
    const size_t frame_size = frame.size;
    if (frame_size < bth_ + sizeof(Bth) + kIcrcSize || !came_alike(frame, like_) ||
        !is_repeated_by(data)) {
      return false;
    }
    const uint8_t* transport = data + bth_;
    const size_t udp_size = load<Be16>(transport - sizeof(Udp) + offsetof(Udp, length));
    const size_t ip_payload =
        is_v4_ ? load<Be16>(data + ip_ + offsetof(Ipv4, total_length)) - sizeof(Ipv4)
               : size_t{load<Be16>(data + ip_ + offsetof(Ipv6, payload_length))};
    const uint8_t opcode = transport[offsetof(Bth, opcode)];
    const uint8_t flags = transport[offsetof(Bth, flags)];
    const uint32_t sequence = load<Be32>(transport + offsetof(Bth, ack_request_and_psn));
    // Or the compiler could go back to the frame for what it has read.
    std::atomic_signal_fence(std::memory_order_seq_cst);

    const size_t overhead =
        sizeof(Udp) + kOpcodes[opcode].size + (flags >> Bth::kPadShift & 3) + kIcrcSize;
    const size_t end = bth_ - sizeof(Udp) + udp_size;
    follower = {transport, static_cast<uint32_t>(udp_size - overhead),
                sequence,  static_cast<uint32_t>(frame_size),
                opcode,    flags};
    packet = {data + ip_, end - ip_};
    if (like_.exposed && (end - ip_ < kShortestIpv6Packet || transport_of(opcode) != transport_))
      return false;
    return udp_size == ip_payload && udp_size % 4 == 0 && udp_size >= overhead && end <= frame_size;
  }

  [[nodiscard]] bool is_repeated_by(const uint8_t* frame) const {
    Block difference{};
    for (size_t i = 0; i < kBlocks; ++i) {
      difference |= (load<Block>(frame + layout_.offsets[i]) ^ model_[i]) &
                    load<Block>(layout_.masks[i].data());
    }
    return (difference[0] | difference[1]) == 0;
  }

  const RxFrame like_;
  const size_t ip_;
  const size_t bth_;
  const bool is_v4_;
  const Transport transport_;
  const Layout& layout_;
  Block model_[kBlocks];  // NOLINT(*-avoid-c-arrays): std::array would drop the vector attribute
  HeaderCopy copy_;
  std::array<Follower, kBurstSize> followers_;
  std::array<Unchecked, kBurstSize> packets_;
};

}  // namespace uroce::wire
