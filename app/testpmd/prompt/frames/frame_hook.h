// Applies the fault rules and the capture to a device's frames. With neither, no hook is installed.
#pragma once

#include <uroce/frames.h>

#include <mutex>

#include "app/testpmd/prompt/frames/faults.h"
#include "app/testpmd/traffic/qp_set.h"
#include "pmd/kernel/capture_file.h"

namespace uroce::testpmd::prompt {

/// The hook and follow_run() may run on any lcore. All else is for the prompt's thread, and throws
/// Error.
class FrameHook {
 public:
  struct Seen {
    /// Counts up from 1 in each capture.
    uint64_t number;
    Direction direction;
    Interval time;
    Frame frame;

    [[nodiscard]] Record record() const;
    /// One line, with only the chief fields unless it is `full`.
    [[nodiscard]] std::string summary(bool full = false) const;
  };

  struct Remembered {
    std::vector<Seen> frames;
    /// For each direction, the number of the last frame that was dropped to make room.
    std::array<uint64_t, 2> last_forgotten;
  };

  static constexpr size_t kMostRemembered = 4096;

  explicit FrameHook(ibv_context* context) : context_(context) {}
  FrameHook(const FrameHook&) = delete;
  FrameHook& operator=(const FrameHook&) = delete;
  ~FrameHook();

  /// `change` must not call the device.
  void edit(const std::function<void(FaultRules&)>& change);

  /// Tells the rules of a run's QPs, in place of the last run's.
  void follow_run(const ibv_gid& peer, const QpSet& qp_set);

  /// Frames are seen as they are on the wire: those sent after their faults, the others before.
  /// With no path, they are only remembered.
  void start_capture(const std::string& path);
  /// Returns how many frames there were. They stay remembered.
  uint64_t stop_capture();
  /// As if there had been no capture.
  void forget_capture();
  /// The RoCE frames that are still remembered, from the one after `number` on.
  [[nodiscard]] Remembered seen_after(uint64_t number) const;

  /// The summaries of the last frames, each after a line break. Empty with no capture.
  [[nodiscard]] std::string last_frames(size_t count) const;

  void send(Bytes frame);
  /// Passes on the held frames whose time has come, and returns whether there were any.
  bool release(Instant now);

 private:
  static int hook(void* self, uroce_direction direction, const void* frame, size_t size) noexcept;
  bool pass(Direction direction, Bytes frame);
  [[nodiscard]] int inject(Direction direction, Bytes frame) const;
  void remember(Direction direction, Bytes frame, Instant now);
  void follow_need();

  ibv_context* context_;
  bool hooked_ = false;
  std::string path_;

  /// The hook takes it while it owns the engine, so nobody calls the device while holding it.
  mutable std::mutex mutex_;
  FaultRules rules_;
  std::vector<uint32_t> run_qps_;
  bool capturing_ = false;
  Instant capture_began_;
  std::optional<pmd::CaptureFile> file_;
  uint64_t frames_ = 0;
  std::deque<Seen> seen_;
  std::array<uint64_t, 2> last_forgotten_{};
};

}  // namespace uroce::testpmd::prompt
