// A port with the job's faults and capture on it. It works alike on every kind of port, and is
// left out unless an option or valgrind needs it.
//
//   engine -> ImpairedLink -> ObservedLink -> DelayedLink -> the port's own link
#pragma once

#include <optional>

#include "lib/dropin/job.h"
#include "lib/dropin/settings.h"
#include "pmd/host/delayed_link.h"
#include "pmd/host/impairment.h"
#include "pmd/kernel/capture_file.h"

namespace uroce::dropin {

/// Tells the job and valgrind of the frames that pass, and captures them.
class ObservedLink final : public wire::Link {
 public:
  /// `capture_path` may be empty. Throws Error.
  ObservedLink(wire::Link& lower, Job& job, const std::string& capture_path);

  std::span<const wire::RxFrame> receive(Time now) override;
  std::span<wire::TxFrame> reserve() override { return reserved_ = lower_.reserve(); }
  void transmit(size_t count, Time now) override;

 private:
  void flush_capture();

  wire::Link& lower_;
  Job& job_;
  std::optional<pmd::CaptureFile> capture_;
  std::span<wire::TxFrame> reserved_;
};

class JobPort final : public pmd::Port, private wire::Link {
 public:
  static bool is_needed(const TestSettings& tests);

  /// Throws Error.
  JobPort(std::unique_ptr<pmd::Port> lower, const TestSettings& tests);

  /// Sends the frame that reordering holds back, before the port closes.
  void send_held(Time now) { impaired_.send_held(now); }

  wire::Link& link() override { return *this; }
  wire::Network& network() override { return lower_->network(); }
  pmd::Port& underlying() override { return lower_->underlying(); }
  [[nodiscard]] Time now() const override { return lower_->now(); }
  pmd::Rest rest(Time now) override;
  [[nodiscard]] bool owns_memory(const void* start, size_t size) const override {
    return lower_->owns_memory(start, size);
  }
  void append_counters(std::vector<pmd::NamedCount>& counts) const override;

 private:
  std::span<const wire::RxFrame> receive(Time now) override { return impaired_.receive(now); }
  std::span<wire::TxFrame> reserve() override { return impaired_.reserve(); }
  void transmit(size_t count, Time now) override { impaired_.transmit(count, now); }
  bool is_queue_full(wire::Route route) override { return !lower_->link().has_room_for(route); }

  std::unique_ptr<pmd::Port> lower_;
  Job job_;
  pmd::Counters counters_;
  pmd::DelayedLink delayed_;
  ObservedLink observed_;
  pmd::ImpairedLink impaired_{observed_, wire::kMaxFrameSize, counters_};
};

}  // namespace uroce::dropin
