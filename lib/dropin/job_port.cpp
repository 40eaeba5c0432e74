#include "lib/dropin/job_port.h"

#include <valgrind/memcheck.h>

#include <cstdio>
#include <cstring>

#include "pmd/kernel/no_cancel.h"

namespace uroce::dropin {

ObservedLink::ObservedLink(wire::Link& lower, Job& job, const std::string& capture_path)
    : lower_(lower), job_(job) {
  if (!capture_path.empty()) capture_ = pmd::CaptureFile::join(capture_path);
}

std::span<const wire::RxFrame> ObservedLink::receive(Time now) {
  const std::span<const wire::RxFrame> frames = lower_.receive(now);
  if (frames.empty()) return frames;
  job_.count_burst();
  if (!capture_) return frames;
  for (const wire::RxFrame& frame : frames) {
    if (!job_.has_sent(frame.bytes())) capture_->add(frame.bytes());
  }
  flush_capture();
  return frames;
}

// A frame is in the file before it leaves, so its answer comes after it there.
void ObservedLink::transmit(size_t count, Time now) {
  // A program may send bytes that it never set, and whoever receives them has them initialised.
  for (const wire::TxFrame& frame : reserved_.first(count)) {
    std::ignore = VALGRIND_MAKE_MEM_DEFINED(frame.data, frame.size);
  }
  job_.count_burst();
  if (capture_) {
    for (const wire::TxFrame& frame : reserved_.first(count)) {
      job_.note_sent({frame.data, frame.size});
      capture_->add({frame.data, frame.size});
    }
    flush_capture();
  }
  lower_.transmit(count, now);
}

void ObservedLink::flush_capture() {
  capture_->flush();
  if (capture_->error() == 0) return;
  const NoCancel no_cancel;
  std::fprintf(stderr, "uroce: stopped capturing, because the file cannot be written: %s\n",
               strerrordesc_np(capture_->error()));
  capture_.reset();
}

bool JobPort::is_needed(const TestSettings& tests) {
  return !tests.job_path.empty() || RUNNING_ON_VALGRIND != 0;
}

JobPort::JobPort(std::unique_ptr<pmd::Port> lower, const TestSettings& tests)
    : lower_(std::move(lower)),
      job_(tests.job_path),
      delayed_(lower_->link(), tests.delay, counters_),
      observed_(tests.delay != Duration() ? delayed_ : lower_->link(), job_, tests.capture_path) {
  pmd::Impairment impairment = tests.impairment;
  // With one seed for all, two processes that send alike would lose alike.
  impairment.seed = Random(impairment.seed).next() + job_.next_port_number();
  impaired_.set(impairment);
  report_backlog_by(lower_->link().holds_acks());
  report_forwarding_delay_by(lower_->link().forwarding_delay());
  // The port below is asked each time.
  has_full_queue_ = true;
}

pmd::Rest JobPort::rest(Time now) {
  pmd::Rest rest = lower_->rest(now);
  rest.until = std::min(rest.until, std::max(delayed_.deadline(), now));
  if (impaired_.holds_frames())
    rest.until = std::min(rest.until, now + pmd::ImpairedLink::kLongestHold);
  return rest;
}

// A DPDK port has counters of the same names, for an impairment of its own that is not in use.
void JobPort::append_counters(std::vector<pmd::NamedCount>& counts) const {
  const auto is_impairment = [](const pmd::NamedCount& count) {
    return std::string_view(count.name).starts_with("impair_");
  };
  lower_->append_counters(counts);
  std::erase_if(counts, is_impairment);
  std::vector<pmd::NamedCount> own;
  counters_.append_to(own);
  std::ranges::copy_if(own, back_inserter(counts), is_impairment);
}

}  // namespace uroce::dropin
