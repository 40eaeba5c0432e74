// Protection, parent, thread and XRC domains.
#pragma once

#include "lib/device/context.h"
#include "pmd/sharing.h"

namespace uroce::lib {

struct Td final : Object, Face<ibv_td> {
  Td(Context& context, const ibv_td_init_attr& attr);
};

/// A parent domain protects as the PD that it extends does.
class Pd final : public Object, public Face<ibv_pd> {
 public:
  explicit Pd(Context& context);
  Pd(Context& context, const ibv_parent_domain_init_attr& attr);

  [[nodiscard]] roce::Serial serial() const { return serial_; }
  [[nodiscard]] bool is_parent() const { return static_cast<bool>(extended_); }
  /// Whether the queues made in it may be used by several threads at once.
  [[nodiscard]] bool needs_locks() const { return !td_ && device().needs_locks(); }

 private:
  friend class QueueMemory;

  roce::Serial serial_;
  Use<Pd> extended_;
  Use<Td> td_;
  ibv_parent_domain_init_attr allocator_{};
};

/// The memory of a queue: from the parent domain's allocator if it has one, or else from the heap.
/// Its owner keeps the domain in use for longer than this.
class QueueMemory {
 public:
  QueueMemory() = default;
  QueueMemory(Pd* domain, size_t size);
  QueueMemory(QueueMemory&& other) noexcept { swap(other); }
  QueueMemory& operator=(QueueMemory&& other) noexcept {
    swap(other);
    return *this;
  }
  ~QueueMemory();

  [[nodiscard]] uint8_t* data() const { return data_; }

 private:
  void swap(QueueMemory& other) noexcept {
    std::swap(data_, other.data_);
    std::swap(supplier_, other.supplier_);
  }

  uint8_t* data_ = nullptr;
  Pd* supplier_ = nullptr;
};

/// What the handles that were opened with one file share.
struct XrcDomain {
  explicit XrcDomain(roce::Serial its_serial) : serial(its_serial) {}
  XrcDomain(const XrcDomain&) = delete;
  XrcDomain& operator=(const XrcDomain&) = delete;
  ~XrcDomain() {
    if (claimed_on != nullptr) claimed_on->release_xrc_file(file_id);
  }

  roce::Serial serial;
  /// Keeps the inode's number from being used for another file.
  Descriptor file;
  pmd::FileId file_id;
  /// Set if the device is shared, and this process has claimed the file there.
  pmd::Sharing* claimed_on = nullptr;
};

struct Xrcd final : Object, Face<ibv_xrcd> {
  Xrcd(Context& context, const ibv_xrcd_init_attr& attr);

  std::shared_ptr<XrcDomain> domain;
};

}  // namespace uroce::lib
