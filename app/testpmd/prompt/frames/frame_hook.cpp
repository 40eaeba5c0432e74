#include "app/testpmd/prompt/frames/frame_hook.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "app/testpmd/base/verbs.h"
#include "roce/base/error.h"

namespace uroce::testpmd::prompt {

Record FrameHook::Seen::record() const {
  return frame.record().add("time-us", time / std::chrono::microseconds(1));
}

std::string FrameHook::Seen::summary(bool full) const {
  static constexpr auto kChief = std::to_array<std::string_view>(
      {"opcode", "dest-qp", "psn", "address", "rkey", "dma-length", "operand", "compare", "credits",
       "rnr-timer", "nak", "msn", "original", "imm", "payload"});
  Record fields = frame.record();
  const bool is_cm = fields.find("cm") != nullptr;
  std::erase_if(fields.fields, [&](const Field& field) {
    const bool odd =
        (field.name == "valid" && field.number == 0) || (field.name == "ecn" && field.number == 3);
    const bool chief = is_cm ? field.name == "cm" || field.name == "reason"
                             : std::ranges::count(kChief, field.name) != 0;
    return !full && !odd && !chief;
  });
  return fmt::format("{:11.6f} {} {}", seconds(time),
                     name_of(kDirections, static_cast<uint64_t>(direction)), fields.as_line());
}

std::string FrameHook::last_frames(size_t count) const {
  const std::scoped_lock lock(mutex_);
  std::string lines;
  for (size_t index = seen_.size() - std::min(count, seen_.size()); index < seen_.size(); ++index)
    lines += "\n" + seen_[index].summary();
  return lines;
}

FrameHook::~FrameHook() {
  if (hooked_) uroce_set_frame_hook(context_, nullptr, nullptr);
  if (file_) file_->flush();
}

void FrameHook::edit(const std::function<void(FaultRules&)>& change) {
  {
    const std::scoped_lock lock(mutex_);
    change(rules_);
  }
  follow_need();
}

void FrameHook::follow_run(const ibv_gid& peer, const QpSet& qp_set) {
  const std::scoped_lock lock(mutex_);
  for (const uint32_t qp : std::exchange(run_qps_, qp_set.ids().qps)) rules_.disconnect(qp);
  const QpSetIds& remote = qp_set.remote();
  for (size_t qp_index = 0; qp_index < run_qps_.size(); ++qp_index) {
    rules_.connect(run_qps_[qp_index],
                   {std::bit_cast<IpAddress>(peer), remote.qps[qp_index], qp_set.plan().path_mtu},
                   {Psn(remote.psn).previous(), 0});
  }
}

void FrameHook::start_capture(const std::string& path) {
  stop_capture();
  std::optional<pmd::CaptureFile> file;
  if (!path.empty()) file = pmd::CaptureFile::create(path);
  path_ = path;
  edit([&](FaultRules&) {
    capturing_ = true;
    capture_began_ = Clock::now();
    file_ = std::move(file);
    frames_ = 0;
    seen_.clear();
    last_forgotten_ = {};
  });
}

uint64_t FrameHook::stop_capture() {
  std::optional<pmd::CaptureFile> file;
  edit([&](FaultRules&) {
    capturing_ = false;
    file.swap(file_);
  });
  if (file) file->flush();
  if (file && file->error() != 0) {
    refuse(EIO, "cannot write all of ", quote(path_), ": check the room on its disk");
  }
  return frames_;
}

void FrameHook::forget_capture() {
  stop_capture();
  edit([&](FaultRules&) {
    capture_began_ = {};
    frames_ = 0;
    seen_.clear();
  });
}

FrameHook::Remembered FrameHook::seen_after(uint64_t number) const {
  const std::scoped_lock lock(mutex_);
  if (capture_began_ == Instant{}) refuse(EINVAL, "no frames are kept until 'capture start'");
  return {{std::ranges::upper_bound(seen_, number, {}, &Seen::number), seen_.end()},
          last_forgotten_};
}

void FrameHook::send(Bytes frame) {
  const int error = inject(Direction::kTx, frame);
  if (error != ENOBUFS) must(error, "send the frame");
  const std::scoped_lock lock(mutex_);
  if (error == 0) return remember(Direction::kTx, frame, Clock::now());
  rules_.hold({Direction::kTx, {frame.begin(), frame.end()}}, Clock::now());
}

bool FrameHook::release(Instant now) {
  std::unique_lock lock(mutex_);
  std::vector<HeldFrame> due = rules_.take_due(now);
  bool full = false;
  for (HeldFrame& held : due) {
    lock.unlock();
    full = full || inject(held.direction, held.bytes) == ENOBUFS;
    lock.lock();
    if (full) {
      rules_.hold(std::move(held), Instant{});
    } else if (held.direction == Direction::kTx) {
      rules_.note_released(held);
      remember(Direction::kTx, held.bytes, now);
    }
  }
  return !due.empty();
}

int FrameHook::hook(void* self, uroce_direction direction, const void* frame,
                    size_t size) noexcept {
  const Bytes bytes(static_cast<const uint8_t*>(frame), size);
  return static_cast<FrameHook*>(self)->pass(static_cast<Direction>(direction), bytes) ? 1 : 0;
}

bool FrameHook::pass(Direction direction, Bytes frame) {
  const std::scoped_lock lock(mutex_);
  const Instant now = Clock::now();
  std::optional<std::vector<Octets>> instead = rules_.apply(direction, frame, now);
  if (!instead || direction == Direction::kRx) remember(direction, frame, now);
  if (!instead) return true;
  for (Octets& bytes : *instead) {
    if (inject(direction, bytes) == ENOBUFS) {
      rules_.hold({direction, std::move(bytes)}, now);
    } else if (direction == Direction::kTx) {
      remember(direction, bytes, now);
    }
  }
  return false;
}

int FrameHook::inject(Direction direction, Bytes frame) const {
  return uroce_inject_frame(context_, static_cast<uroce_direction>(direction), frame.data(),
                            frame.size());
}

void FrameHook::remember(Direction direction, Bytes frame, Instant now) {
  if (!capturing_) return;
  ++frames_;
  if (file_) file_->add(frame);
  std::optional<Frame> roce = Frame::parse(frame);
  if (!roce) return;
  if (seen_.size() == kMostRemembered) {
    last_forgotten_.at(static_cast<size_t>(seen_.front().direction)) = seen_.front().number;
    seen_.pop_front();
  }
  seen_.push_back({frames_, direction, now - capture_began_, std::move(*roce)});
}

void FrameHook::follow_need() {
  const bool needed = capturing_ || !rules_.rules().empty();
  if (needed == hooked_) return;
  must(uroce_set_frame_hook(context_, needed ? hook : nullptr, this), "see the frames");
  hooked_ = needed;
}

}  // namespace uroce::testpmd::prompt
