#include "roce/transport/tx_batch.h"

namespace uroce::roce {
namespace {

uint8_t* bth_of(const wire::Unsealed& job) {
  const size_t ip_size = job.packet[0] >> 4 == 4 ? sizeof(wire::Ipv4) : sizeof(wire::Ipv6);
  return job.packet + ip_size + sizeof(wire::Udp);
}

}  // namespace

[[gnu::noinline]] uint8_t* TxBatch::buffer_for(const Path& path, FlowBth bth, uint32_t frame_size) {
  if (frame_size > path.frame_limit()) return scratch_.data();
  link_.set_route(size_, {path.vector().destination, bth.qp()}, frame_size);
  frames_[size_].size = frame_size;
  return frames_[size_].data;
}

[[gnu::noinline]] void TxBatch::set_ack_request_and_reseal() {
  const wire::Unsealed& job = jobs_[size_ - 1];
  last_bth_ = bth_of(job);
  set_ack_request();
  wire::seal(job.packet, job.header_size + job.payload_size);
}

[[gnu::noinline]] void TxBatch::drop(Counter reason) {
  ++counters_.events[static_cast<size_t>(reason)];
  skip();
}

[[gnu::noinline]] const uint8_t* TxBatch::cut_at_fault(Traffic& sent) {
  while (sealed_ != size_ && memory::copy_and_seal_all({&jobs_[sealed_], 1})) ++sealed_;
  if (sealed_ == size_) return nullptr;
  for (; size_ != sealed_; --size_) {
    const uint32_t frame_size = frames_[size_ - 1].size;
    counters_.sent_by_opcode[*bth_of(jobs_[size_ - 1])].remove(frame_size);
    sent.remove(frame_size);
  }
  return bth_of(jobs_[size_]);
}

}  // namespace uroce::roce
