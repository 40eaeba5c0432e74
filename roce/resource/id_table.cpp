#include "roce/resource/id_table.h"

#include "roce/base/error.h"

namespace uroce::roce {

IdCycle::IdCycle(const IdPolicy& policy, uint32_t smallest)
    : smallest_(smallest),
      is_predictable_(policy.predictable),
      lap_length_(is_predictable_ ? kShortestLap : kAllNumbers) {
  reorder(policy);
}

void IdCycle::reorder(const IdPolicy& policy) {
  if (!is_predictable_) order_ = Permutation(24, policy.new_secret());
}

uint32_t IdCycle::next(IdMap& map, const std::function<bool(uint32_t)>& accept) {
  bool has_wrapped = false;
  // The first lap may find only resting numbers, which the second can then take.
  for (uint32_t step = 0; step < 2 * kAllNumbers; ++step) {
    if (position_ == lap_length_) {
      if (lap_length_ < kAllNumbers && (has_wrapped || map.size() > lap_length_ / 2)) {
        lap_length_ += kShortestLap;
      } else {
        has_wrapped = true;
        position_ = 0;
        ++laps_;
      }
    }
    const uint32_t id = order_.forward(position_++);
    if (map.contains(id)) {
      if (map.find(id) == nullptr) map.erase(id);
    } else if (id >= smallest_ && id != kMask24 && (!accept || accept(id))) {
      return id;
    }
  }
  refuse(ENOMEM, "all 24-bit numbers are in use");
}

void IdCycle::release(IdMap& map, uint32_t id) const noexcept {
  const uint32_t position = order_.inverse(id);
  const uint32_t steps_away = (position + lap_length_ - position_) % lap_length_;
  if (position < lap_length_ && steps_away < lap_length_ / 2) {
    map.at(id).object = nullptr;
  } else {
    map.erase(id);
  }
}

uint8_t IdCycle::tag_of(uint32_t id) const {
  return static_cast<uint8_t>(laps_ + (is_predictable_ ? 0 : order_.forward(id)));
}

}  // namespace uroce::roce
