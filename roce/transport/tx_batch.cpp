#include "roce/transport/tx_batch.h"

namespace uroce::roce {
namespace {

uint8_t* bth_of(const wire::Unsealed& job) {
  const size_t ip_size = job.packet[0] >> 4 == 4 ? sizeof(wire::Ipv4) : sizeof(wire::Ipv6);
  return job.packet + ip_size + sizeof(wire::Udp);
}

}  // namespace

[[gnu::noinline]] uint8_t* TxBatch::buffer_for(const Path& path) {
  const uint32_t frame_size = frame_->size;
  if (!path.carries(frame_size)) return scratch_.data();
  link_.set_route(size(), {path.vector().destination, path.destination_qp()}, frame_size);
  frame_->size = frame_size;
  return frame_->data;
}

[[gnu::noinline]] void TxBatch::set_ack_request_and_reseal(const Path& path, Psn psn) {
  if (is_empty()) return;
  const wire::Unsealed& job = job_[-1];
  const auto bth = load<wire::Bth>(bth_of(job));
  if (bth.qp() != path.destination_qp() || bth.psn() != psn) return;
  last_bth_ = bth_of(job);
  set_ack_request();
  wire::seal(job.packet, job.header_size + job.payload_size);
}

[[gnu::noinline]] void TxBatch::drop(const Path& path) {
  const Counter reason = path.is_reachable() ? Counter::tx_over_mtu : Counter::tx_unreachable;
  ++counters_.events[static_cast<size_t>(reason)];
  skip();
}

[[gnu::noinline]] const uint8_t* TxBatch::cut_at_fault(Traffic& sent) {
  while (unsealed_ != job_ && memory::copy_and_seal_all(unsealed_, unsealed_ + 1)) ++unsealed_;
  if (unsealed_ == job_) return nullptr;
  while (job_ != unsealed_) {
    const uint32_t frame_size = (--frame_)->size;
    counters_.sent_by_opcode[*bth_of(*--job_)].remove(frame_size);
    sent.remove(frame_size);
  }
  return bth_of(*job_);
}

}  // namespace uroce::roce
