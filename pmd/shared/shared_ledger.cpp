#include "pmd/shared/shared_ledger.h"

#include "pmd/port.h"

namespace uroce::shared {

using Record = Claims::BlockRecord;

Time SharedLedger::now() const { return pmd::steady_now(); }

std::optional<uint32_t> SharedLedger::claim_next() {
  // Nobody records when a process dies, so the wait before its blocks are reused starts when they
  // are found abandoned. Checking this far behind the cursor finds them long before they are
  // needed.
  constexpr uint32_t kLookBehind = kBlocks / 4;
  Claims& claims = claims_();
  // The cursor only spreads the use of the blocks, so it needs no lock.
  const uint32_t first = claims.read(Claims::cursor_of(numbers_));
  for (uint32_t step = 0; step < kBlocks; ++step) {
    const uint32_t block = (first + step) % kBlocks;
    start_rest_if_abandoned((block + kBlocks - kLookBehind) % kBlocks);
    start_rest_if_abandoned(block);
    if (!has_rested(block) || !lock(block)) continue;
    // Another process may have used the block between the first look and the lock.
    if (!has_rested(block)) {
      claims.registry().release(Claims::name_of(numbers_, block));
      continue;
    }
    mark_claimed(block);
    claims.write(Claims::cursor_of(numbers_), block + 1);
    return block;
  }
  return {};
}

bool SharedLedger::claim(uint32_t block) {
  if (!lock(block)) return false;
  mark_claimed(block);
  return true;
}

// If the write fails, the block looks abandoned, and rests for that reason.
void SharedLedger::release(uint32_t block, Time rests_until) noexcept {
  Claims& claims = claims_();
  claims.write(Claims::record_of(numbers_, block), {rests_until.time_since_epoch().count()});
  claims.registry().release(Claims::name_of(numbers_, block));
}

bool SharedLedger::lock(uint32_t block) {
  rings::Registry& registry = claims_().registry();
  const rings::Name name = Claims::name_of(numbers_, block);
  return !registry.owner(name) && registry.claim(name);
}

void SharedLedger::start_rest_if_abandoned(uint32_t block) {
  Claims& claims = claims_();
  const auto place = Claims::record_of(numbers_, block);
  if (claims.read(place).state != Record::kClaimed || !lock(block)) return;
  if (claims.read(place).state == Record::kClaimed)
    return release(block, now() + roce::kNumberRest);
  claims.registry().release(Claims::name_of(numbers_, block));
}

bool SharedLedger::has_rested(uint32_t block) const {
  const Record record = claims_().read(Claims::record_of(numbers_, block));
  const Time end{Duration(record.rests_until)};
  const Time time = now();
  // A rest that ends too far ahead is corrupt, or was written before the last boot.
  return record.state != Record::kClaimed && (end <= time || end > time + roce::kLongestNumberRest);
}

// If the file system is full, the block is still ours, and only its rest after a crash is lost.
void SharedLedger::mark_claimed(uint32_t block) {
  claims_().write(Claims::record_of(numbers_, block), {.state = Record::kClaimed});
}

}  // namespace uroce::shared
