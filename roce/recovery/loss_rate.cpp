#include "roce/recovery/loss_rate.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace uroce::roce::recovery {
namespace {

/// Enough packets to measure a loss rate of a few percent.
constexpr float kPacketsPerLossSample = 256;
/// No link that is worth using loses more. BBR gives way at about the same rate.
constexpr float kHighestUsualLoss = 0.15F;
/// A cut goes this far below what the path carried, so that the loss after it is the link's own.
constexpr float kHeadroom = 1.0F / 64;

}  // namespace

float LossRate::share_carried(uint32_t delivered, uint32_t lost, bool lacks_losses) {
  const Count sample{recent_.packets + static_cast<float>(delivered + lost),
                     recent_.lost + static_cast<float>(lost)};
  const float usual = std::min(usual_.lost / usual_.packets, kHighestUsualLoss);
  const float expected = usual * sample.packets;
  // Three standard deviations, with the uncertainty of the usual rate itself.
  const float noise =
      3 * std::sqrt(expected * std::min(1 + sample.packets / usual_.packets, 2.0F)) + 2;
  const bool is_unusual = sample.lost > expected + noise;
  if (!is_unusual && (lacks_losses || sample.packets < kPacketsPerLossSample)) {
    if (!lacks_losses) recent_ = sample;
    return 1;
  }

  recent_ = {};
  if (std::exchange(was_unusual_, is_unusual)) {
    usual_ = sample;
  } else if (!is_unusual) {
    usual_ = {usual_.packets * 7 / 8 + sample.packets, usual_.lost * 7 / 8 + sample.lost};
  }
  return is_unusual ? (1 - sample.lost / sample.packets) / (1 - usual) - kHeadroom : 1;
}

}  // namespace uroce::roce::recovery
