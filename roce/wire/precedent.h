// Most frames of a burst repeat the one before, up to the destination QP. What was checked of that
// one then holds for them too.
#pragma once

#include <algorithm>
#include <atomic>

#include "roce/wire/icrc.h"
#include "roce/wire/packet.h"

namespace uroce::wire {

class Precedent {
 public:
  /// `packet` is what parse() made of a good frame.
  explicit Precedent(const Packet& packet)
      : ip_(packet.tagged ? sizeof(Ethernet) + sizeof(VlanTag) : sizeof(Ethernet)),
        bth_(ip_ + packet.ip_header.size() + sizeof(Udp)),
        is_v4_(packet.ip_header.size() == sizeof(Ipv4)),
        layout_(kLayouts[(packet.tagged ? 2 : 0) + (is_v4_ ? 1 : 0)]) {
    const uint8_t* frame = packet.ip_header.data() - ip_;
    for (size_t i = 0; i < kBlocks; ++i) model_[i] = load<Block>(frame + layout_.offsets[i]);
  }

  /// Turns the precedent's `packet` into that of `frame`. False if the frame is of another flow or
  /// has any flaw, which parse() can then name. An `exposed` one may change meanwhile.
  [[nodiscard]] bool parse(Bytes frame, bool exposed, Packet& packet) {
    if (frame.size() < bth_ + sizeof(Bth) + kIcrcSize || !is_repeated_by(frame.data()))
      return false;
    const uint8_t* ip = &frame[ip_];
    const uint8_t* transport = &frame[bth_];
    const size_t udp_size = load<Udp>(transport - sizeof(Udp)).length;
    const size_t ip_payload =
        is_v4_ ? load<Ipv4>(ip).total_length - sizeof(Ipv4) : size_t{load<Ipv6>(ip).payload_length};
    const auto bth = load<Bth>(transport);
    // Or the compiler could go back to the frame for what it has read.
    std::atomic_signal_fence(std::memory_order_seq_cst);

    const OpcodeInfo& info = kOpcodes[bth.opcode];
    const size_t overhead = sizeof(Udp) + info.size + bth.pad() + kIcrcSize;
    const size_t end = bth_ - sizeof(Udp) + udp_size;
    if (udp_size != ip_payload || udp_size % 4 != 0 || udp_size < overhead || end > frame.size() ||
        (exposed && end - ip_ < kShortestIpv6Packet) || !icrc_matches({ip, end - ip_})) {
      return false;
    }
    packet.bth = bth;
    packet.info = &info;
    packet.transport = transport;
    packet.payload = {transport + info.size, udp_size - overhead};
    if (exposed && info.size != sizeof(Bth)) {
      packet.transport = copy_.data();
      std::memcpy(copy_.data(), transport, info.size);
      std::atomic_signal_fence(std::memory_order_seq_cst);
    }
    return true;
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

  [[nodiscard]] bool is_repeated_by(const uint8_t* frame) const {
    Block difference{};
    for (size_t i = 0; i < kBlocks; ++i) {
      difference |= (load<Block>(frame + layout_.offsets[i]) ^ model_[i]) &
                    load<Block>(layout_.masks[i].data());
    }
    return (difference[0] | difference[1]) == 0;
  }

  size_t ip_;
  size_t bth_;
  bool is_v4_;
  const Layout& layout_;
  Block model_[kBlocks];  // NOLINT(*-avoid-c-arrays): std::array would drop the vector attribute
  HeaderCopy copy_;
};

}  // namespace uroce::wire
