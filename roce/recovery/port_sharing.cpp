#include "roce/recovery/port_sharing.h"

namespace uroce::roce::recovery {

void PortSharing::on_frame(Qp* qp, const wire::Packet& packet, uint32_t frame_size) {
  FairShare& share = context_.resources().fair_share;
  const bool is_paced = qp != nullptr && qp->recovery.peer != nullptr && qp->is_receiving() &&
                        qp->path.is_reverse_of(packet) && packet.bth.opcode != wire::kCnpOpcode &&
                        packet.info().operation != wire::Operation::ack;
  if (!is_paced) {
    share.on_frame(nullptr, frame_size, context_.now());
    return;
  }
  Peer& peer = *qp->recovery.peer;
  const bool is_response = packet.info().is_response();
  FairShare::Sender& sender = is_response ? peer.arrivals->responses : peer.arrivals->requests;
  const Duration spacing = share.on_frame(&sender, frame_size, context_.now());
  if (spacing == Duration{}) return;
  // Our own controller paces the responses.
  if (is_response) return peer.controller.on_share(spacing, context_.now());
  peer.request_spacing = spacing;
  if (qp->recovery.is_selective) schedule_control(context_, *qp, kShare);
}

void on_packet_behind_hole(Context& context, bool is_held) {
  context.count(is_held ? Counter::rx_held : Counter::rx_hold_overflow);
  FairShare& share = context.resources().fair_share;
  if (!context.options().controls_congestion || !share.has_several_hosts()) return;
  const std::lock_guard held(share);
  share.on_loss(context.status().megabits_per_second, context.now());
}

}  // namespace uroce::roce::recovery
