// A host's blocks. Each request has its own, so any stray byte has one culprit.
#pragma once

#include "test/sim/block.h"

namespace uroce::sim {

/// The blocks behind one scatter or gather list.
struct Scatter {
  std::vector<BlockPtr> blocks;

  [[nodiscard]] std::vector<ibv_sge> sges() const;
  [[nodiscard]] Data contents() const;
  [[nodiscard]] Data predicted() const;
  [[nodiscard]] bool any_revoked() const;
  /// Spreads `data` over the blocks, from the first.
  [[nodiscard]] std::vector<Promise> promise(Bytes data) const;
  void set_open(bool open) const;
};

class Memory {
 public:
  Memory(Run& run, ibv_pd* pd) : run_(run), pd_(pd) {}

  /// In the host's PD, unless another is given.
  BlockPtr block(const Block::Spec& spec, ibv_pd* pd = nullptr);
  /// An aligned block for the peer, registered in any way.
  BlockPtr target(uint32_t size);
  /// Up to `most` blocks that add up to `size`. Some may be empty, and if `may_discard`, null.
  Scatter scatter(uint32_t size, uint32_t most, bool may_discard = true);

  /// Revokes the blocks that nobody holds any more.
  void sweep();
  /// Revokes the rest, and checks that none was touched afterwards.
  void finish();

 private:
  Registration draw_registration();

  Run& run_;
  ibv_pd* pd_;
  std::vector<BlockPtr> live_;
  std::vector<BlockPtr> revoked_;
};

}  // namespace uroce::sim
