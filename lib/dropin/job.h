// What the processes of one uroce-run share, in a file that each of them maps. A job has one only
// if its options need it.
#pragma once

#include <atomic>
#include <filesystem>
#include <memory>

#include "roce/base/bytes.h"

namespace uroce::dropin {

class Job {
 public:
  /// A path for a new job of the calling process. Removes the files that killed jobs have left.
  static std::filesystem::path new_path(const std::filesystem::path& runtime_folder);
  /// Does nothing unless the calling process got `path` from new_path().
  static void remove_if_started_here(const std::string& path) noexcept;

  /// Makes the file if need be. With an empty path, the process is a job by itself. Throws Error.
  explicit Job(const std::filesystem::path& path);

  /// Numbers the job's ports from 0, in the order in which they open.
  uint32_t next_port_number() { return state_->ports++; }

  /// Of frames sent or received.
  [[nodiscard]] uint64_t bursts() const { return state_->bursts; }
  void count_burst() { state_->bursts.fetch_add(1, std::memory_order_relaxed); }

  // A frame between two of the job's processes passes both, and belongs in a capture once.
  void note_sent(Bytes frame);
  [[nodiscard]] bool has_sent(Bytes frame) const;

 private:
  /// The fingerprints of the last few frames that hashed to it. It fills one cache line.
  struct Bucket {
    std::atomic<uint64_t> insertions;
    std::array<std::atomic<uint64_t>, 7> fingerprints;
  };

  /// It starts as zeros, and any content is valid.
  struct State {
    std::array<Bucket, 32768> sent;
    std::atomic<uint64_t> bursts;
    std::atomic<uint32_t> ports;
  };

  struct Unmap {
    void operator()(State* state) const;
  };

  std::unique_ptr<State, Unmap> state_;
};

}  // namespace uroce::dropin
