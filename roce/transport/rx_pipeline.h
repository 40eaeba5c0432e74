// Takes a received burst through three stages: parse the headers and find the QPs, check the ICRCs,
// and give each packet to its handler.
#pragma once

#include "roce/transport/context.h"
#include "roce/transport/handover.h"
#include "roce/transport/management_port.h"

namespace uroce::roce {

enum class Origin : uint8_t { link, other_engine };

class RxPipeline {
 public:
  /// `management` is that of the device's first engine.
  RxPipeline(Context& context, Handover& handover, ManagementPort& management)
      : context_(context),
        qps_(context.resources().qps),
        handover_(handover),
        management_(management),
        has_other_engines_(handover.engines() > 1) {}

  /// Takes up to kBurstSize frames. Each drop is counted.
  void process(std::span<const wire::RxFrame> frames, Origin origin);

  [[nodiscard]] bool has_other_engines() const { return has_other_engines_; }
  /// Must be called when a QP joins or leaves the engine.
  void forget_lookup() { last_lookup_ = {}; }

 private:
  struct Descriptor : wire::Unchecked {
    wire::Packet packet;
    /// Null if no QP of this engine has the packet's number.
    Qp* qp;
    const wire::RxFrame* frame;
  };

  /// The default is a valid result, as no QP has the number 0.
  struct Lookup {
    /// The BTH's word with the QP number, as it is on the wire.
    uint32_t field = 0;
    Qp* qp = nullptr;
  };

  /// Fills the descriptors of the frames that are well formed and this engine's, and returns their
  /// end.
  const Descriptor* parse(std::span<const wire::RxFrame> frames);
  /// For a frame that has flags, a tag or IPv6, or is bad. It counts a bad one, and returns false.
  bool parse_any(const wire::RxFrame& frame, Descriptor& descriptor);
  void share_port(const Descriptor* end);
  /// Hands the frame over if its QP is another engine's.
  bool steer(const wire::RxFrame& frame, const wire::Packet& packet, const Qp* qp);
  void hand_over(size_t engine, const wire::RxFrame& frame);

  /// Handles descriptors from `next` on while their opcode stays the same, and returns the first
  /// that it left. There is one handler, which the compiler specialises for the common opcodes.
  using Handler = const Descriptor* (*)(RxPipeline&, const Descriptor* next, const Descriptor* end);
  template <int kOpcode>
  static const Descriptor* handle_run(RxPipeline& pipeline, const Descriptor* next,
                                      const Descriptor* end);
  static const std::array<Handler, 256> kHandlers;

  /// `context` is `context_`, in a register that a run of packets need not load again.
  void handle(Context& context, const Descriptor& descriptor, uint8_t opcode);
  void deliver_unicast_datagram(Qp& qp, const Descriptor& descriptor);
  void handle_without_qp(const Descriptor& descriptor, Origin origin);
  void deliver_to_group(const Descriptor& descriptor, Origin origin);
  void deliver_datagram(Qp& qp, const Descriptor& descriptor);
  /// For a CNP, and for a request to a connected QP that header prediction has not covered.
  void deliver_unpredicted(Qp& qp, const Descriptor& descriptor);
  /// As accepts(), for a connected QP. It then counts the packet, and heeds its ECN mark.
  bool admit(Qp& qp, const Descriptor& descriptor, uint8_t opcode);
  /// Checks the QP's state, its transport, the source and the P_Key.
  bool accepts(Qp& qp, const wire::Packet& packet, uint8_t opcode);
  void note_established(Qp& qp);

  Context& context_;
  const QpTable& qps_;
  Handover& handover_;
  ManagementPort& management_;
  bool has_other_engines_;
  /// Of the burst that is being processed.
  Origin origin_ = Origin::link;
  /// Consecutive frames are often for one QP.
  Lookup last_lookup_;
  std::array<Descriptor, wire::kBurstSize> descriptors_{};
  /// For frames that another process can write to.
  std::array<wire::HeaderCopy, wire::kBurstSize> header_copies_{};
};

}  // namespace uroce::roce
