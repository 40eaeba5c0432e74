// A pcap file of Ethernet frames. Any number of processes may append to one, as each write holds
// whole records; libpcap's buffered writer would split them.
#pragma once

#include <string>
#include <vector>

#include "pmd/kernel/descriptor.h"
#include "roce/base/bytes.h"

namespace uroce::pmd {

class CaptureFile {
 public:
  /// Starts an empty capture, in place of any file of that name. Throws Error.
  static CaptureFile create(const std::string& path);
  /// Appends to one that was created earlier. Throws Error.
  static CaptureFile join(const std::string& path);

  /// Stamps the frame with the time of day. It reaches the file by the next flush().
  void add(Bytes frame) noexcept;
  void flush() noexcept;

  /// The errno of the first write that failed, after which nothing more is written; or 0.
  [[nodiscard]] int error() const { return error_; }

 private:
  explicit CaptureFile(Descriptor file);

  template <class Header>
  void append(const Header& header, Bytes body);

  Descriptor file_;
  std::vector<uint8_t> pending_;
  int error_ = 0;
};

}  // namespace uroce::pmd
