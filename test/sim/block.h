// A piece of registered memory that knows what each of its bytes may hold.
#pragma once

#include <deque>
#include <memory>
#include <vector>

#include "test/sim/run.h"

namespace uroce::sim {

using Data = std::vector<uint8_t>;

enum class Registration : uint8_t {
  plain,
  chosen_iova,
  zero_based,
  reregistered,
  on_demand,
  implicit,
  device,
  null,
};

/// The region covers the block exactly, between guard bytes that must never change. A write is
/// promised when its request is posted, and from then on may show in any part. Once it is kept it
/// must show in full.
class Block {
 public:
  struct Spec {
    uint32_t size;
    Registration registration = Registration::plain;
    int access = test::kFullAccess;
    /// Bytes by which the block misses an 8-byte boundary.
    uint32_t skew = 0;
  };

  Block(Dice& dice, ibv_pd* pd, const Spec& spec);

  [[nodiscard]] uint32_t size() const { return size_; }
  [[nodiscard]] ibv_sge sge() const { return {address_, size_, lkey_}; }
  [[nodiscard]] test::Remote remote(uint32_t offset) const {
    return {remote_.address + offset, remote_.key};
  }
  [[nodiscard]] ibv_mr* region() const { return region_; }
  [[nodiscard]] bool is_null() const { return null_; }

  /// What the block holds now, or held when it was revoked.
  [[nodiscard]] Data contents() const;
  /// What it will hold when every promise has been kept.
  [[nodiscard]] Data predicted() const;

  /// Returns a ticket for keep().
  size_t promise(uint32_t offset, Bytes data);
  /// Checks that this promise and those before it have come true.
  void keep(size_t ticket);
  /// While it is open, the block may hold anything, as a posted receive may.
  void set_open(bool open) { open_ = open; }

  /// Deregisters, checks, and overwrites the memory, so that a later read of it delivers wrong
  /// bytes and check_untouched() finds a later write.
  void revoke();
  [[nodiscard]] bool revoked() const { return region_ == nullptr; }
  void check_untouched() const;

  /// From now on remote() goes through the window, which revoke() deallocates.
  void adopt_window(ibv_mw* window) { window_ = window; }
  void set_window_access(test::Remote remote) { remote_ = remote; }
  [[nodiscard]] ibv_mw* window() const { return window_; }
  /// A request that invalidates the window has been posted.
  bool window_closing = false;

 private:
  struct Write {
    size_t start;
    Data data;
  };

  ibv_mr* register_as(const Spec& spec, ibv_pd* pd);
  ibv_mr* register_on_device(ibv_pd* pd, int access);
  [[nodiscard]] Data whole() const;
  void check() const;

  uint32_t size_;
  /// Of the block within `memory_`, as are the other positions here.
  size_t start_;
  bool null_;
  bool open_ = false;
  Data memory_;
  Data expected_;
  Data last_seen_;
  std::deque<Write> promised_;
  size_t kept_ = 0;

  uint64_t address_ = 0;
  uint32_t lkey_ = 0;
  test::Remote remote_;
  ibv_dm* device_memory_ = nullptr;
  ibv_mr* region_ = nullptr;
  ibv_mw* window_ = nullptr;
};

using BlockPtr = std::shared_ptr<Block>;

struct Promise {
  BlockPtr block;
  size_t ticket = 0;

  void keep() const {
    if (block) block->keep(ticket);
  }
};

}  // namespace uroce::sim
