#include "pmd/kernel/capture_file.h"

#include <fcntl.h>

#include <ctime>

#include "pmd/host/settings.h"
#include "pmd/kernel/no_cancel.h"

namespace uroce::pmd {
namespace {

constexpr uint32_t kLongestRecord = 65535;
constexpr size_t kMostPendingBytes = size_t{256} << 10;

// As pcap-savefile(5) has them, in the writer's byte order.
struct PcapFileHeader {
  /// This value says that times are in nanoseconds.
  uint32_t magic = 0xA1B23C4D;
  uint16_t major_version = 2;
  uint16_t minor_version = 4;
  std::array<uint32_t, 2> reserved{};
  uint32_t snapshot_length = kLongestRecord;
  uint32_t link_type_ethernet = 1;
};

struct PcapRecordHeader {
  uint32_t seconds;
  uint32_t nanoseconds;
  uint32_t captured_length;
  uint32_t original_length;
};

Descriptor open_for_appending(const std::string& path, int flags) {
  const std::string name = in_quotes(path);
  return opened(open(path.c_str(), flags | O_WRONLY | O_APPEND | O_CLOEXEC, 0666),
                (flags & O_CREAT) != 0 ? "cannot create " : "cannot append to ", name);
}

}  // namespace

CaptureFile::CaptureFile(Descriptor file) : file_(std::move(file)) {
  pending_.reserve(kMostPendingBytes);
}

template <class Header>
void CaptureFile::append(const Header& header, Bytes body) {
  if (pending_.size() + sizeof header + body.size() > pending_.capacity()) flush();
  const auto bytes = std::bit_cast<std::array<uint8_t, sizeof header>>(header);
  pending_.insert(pending_.end(), bytes.begin(), bytes.end());
  pending_.insert(pending_.end(), body.begin(), body.end());
}

CaptureFile CaptureFile::create(const std::string& path) {
  CaptureFile capture(open_for_appending(path, O_CREAT | O_TRUNC));
  capture.append(PcapFileHeader{}, {});
  capture.flush();
  return capture;
}

CaptureFile CaptureFile::join(const std::string& path) {
  return CaptureFile(open_for_appending(path, 0));
}

void CaptureFile::add(Bytes frame) noexcept {
  timespec now{};
  clock_gettime(CLOCK_REALTIME, &now);
  const auto length = static_cast<uint32_t>(frame.size());
  const uint32_t captured = std::min(length, kLongestRecord);
  append(PcapRecordHeader{static_cast<uint32_t>(now.tv_sec), static_cast<uint32_t>(now.tv_nsec),
                          captured, length},
         frame.first(captured));
}

void CaptureFile::flush() noexcept {
  if (pending_.empty()) return;
  const NoCancel no_cancel;
  for (Bytes rest = pending_; !rest.empty() && error_ == 0;) {
    const ssize_t written = write(file_.get(), rest.data(), rest.size());
    if (written < 0 && errno != EINTR) error_ = errno;
    if (written > 0) rest = rest.subspan(written);
  }
  pending_.clear();
}

}  // namespace uroce::pmd
