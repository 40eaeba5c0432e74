// A sealed memfd that passes between processes. Once it is mapped it needs no descriptor.
#pragma once

#include <memory>

#include "pmd/rings/system.h"
#include "roce/base/bytes.h"

namespace uroce::rings {

class SharedMemory {
 public:
  enum class Mapping : uint8_t {
    /// All of it, to read and write.
    whole,
    /// To read, and only as far as front() has been asked for.
    on_demand,
  };

  /// It takes memory only where it is written. Throws Error.
  static Descriptor create(const char* name, size_t size);

  SharedMemory() = default;
  /// Throws Error unless `file` is a memfd that can no longer shrink.
  SharedMemory(const Descriptor& file, Mapping mapping);

  [[nodiscard]] size_t size() const { return size_; }
  [[nodiscard]] uint8_t* data() const { return start_.get(); }

  /// The first `size` bytes, or fewer if the file is shorter or cannot be mapped. They may move at
  /// the next call.
  Bytes front(size_t size) noexcept;

 private:
  struct Unmap {
    size_t size;
    void operator()(uint8_t* start) const;
  };

  std::unique_ptr<uint8_t, Unmap> start_{nullptr, Unmap{0}};
  size_t size_ = 0;
};

}  // namespace uroce::rings
