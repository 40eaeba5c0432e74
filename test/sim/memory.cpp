#include "test/sim/memory.h"

#include <algorithm>

namespace uroce::sim {
namespace {

Data joined(const std::vector<BlockPtr>& blocks, Data (Block::*part)() const) {
  Data all;
  for (const BlockPtr& block : blocks) {
    const Data bytes = (*block.*part)();
    all.insert(all.end(), bytes.begin(), bytes.end());
  }
  return all;
}

}  // namespace

std::vector<ibv_sge> Scatter::sges() const {
  std::vector<ibv_sge> list(blocks.size());
  std::ranges::transform(blocks, list.begin(), &Block::sge);
  return list;
}

Data Scatter::contents() const { return joined(blocks, &Block::contents); }

Data Scatter::predicted() const { return joined(blocks, &Block::predicted); }

bool Scatter::any_revoked() const { return std::ranges::any_of(blocks, &Block::revoked); }

std::vector<Promise> Scatter::promise(Bytes data) const {
  std::vector<Promise> promises;
  for (const BlockPtr& block : blocks) {
    const size_t share = std::min<size_t>(block->size(), data.size());
    promises.push_back({block, block->promise(0, data.first(share))});
    data = data.subspan(share);
  }
  return promises;
}

void Scatter::set_open(bool open) const {
  for (const BlockPtr& block : blocks) block->set_open(open);
}

BlockPtr Memory::block(const Block::Spec& spec, ibv_pd* pd) {
  return live_.emplace_back(std::make_shared<Block>(run_.dice, pd != nullptr ? pd : pd_, spec));
}

Registration Memory::draw_registration() {
  using enum Registration;
  if (run_.dice.one_in(2)) return plain;
  return run_.dice.pick({chosen_iova, zero_based, reregistered, on_demand, implicit, device});
}

BlockPtr Memory::target(uint32_t size) { return block({size, draw_registration()}); }

Scatter Memory::scatter(uint32_t size, uint32_t most, bool may_discard) {
  Dice& dice = run_.dice;
  Scatter list;
  for (uint32_t left = dice.between(size == 0 ? 0 : 1, most); left > 0; --left) {
    const uint32_t share = left == 1 ? size : dice.between(0, dice.one_in(8) ? 0 : size);
    const bool null = may_discard && dice.one_in(20);
    list.blocks.push_back(block({.size = share,
                                 .registration = null ? Registration::null : draw_registration(),
                                 .access = IBV_ACCESS_LOCAL_WRITE,
                                 .skew = dice.below(8)}));
    size -= share;
  }
  return list;
}

void Memory::sweep() {
  std::erase_if(live_, [this](const BlockPtr& block) {
    if (block.use_count() > 1) return false;
    revoked_.push_back(block);
    block->revoke();
    return true;
  });
}

void Memory::finish() {
  for (const BlockPtr& block : live_) block->revoke();
  for (const BlockPtr& block : live_) block->check_untouched();
  for (const BlockPtr& block : revoked_) block->check_untouched();
}

}  // namespace uroce::sim
