// Memory between two unreadable pages. It catches the vector accesses that sanitizers do not see.
#pragma once

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>

#include "roce/base/bytes.h"
#include "test/support/check.h"

namespace uroce::test {

class Guarded {
 public:
  Guarded() {
    void* all = mmap(nullptr, 4 * page_, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(all != MAP_FAILED);
    bytes_ = {static_cast<uint8_t*>(all) + page_, 2 * page_};
    CHECK_EQ(mprotect(bytes_.data(), bytes_.size(), PROT_READ | PROT_WRITE), 0);
  }
  Guarded(const Guarded&) = delete;
  Guarded& operator=(const Guarded&) = delete;
  ~Guarded() { munmap(bytes_.data() - page_, 4 * page_); }

  /// A copy of `content` that starts `gap` bytes after the first guard.
  MutableBytes at_start(Bytes content, size_t gap = 0) { return place(content, gap); }
  /// A copy of `content` that ends at the second guard.
  MutableBytes at_end(Bytes content) { return place(content, bytes_.size() - content.size()); }

 private:
  MutableBytes place(Bytes content, size_t offset) {
    std::copy_n(content.data(), content.size(), bytes_.data() + offset);
    return bytes_.subspan(offset, content.size());
  }

  size_t page_ = sysconf(_SC_PAGESIZE);
  MutableBytes bytes_;
};

}  // namespace uroce::test
