#pragma once

#include "app/testpmd/options/settings.h"

namespace uroce::testpmd::prompt {

/// Runs the scripts, and then reads standard input if the settings say so. Returns whether every
/// line passed, having reported those that did not. Throws Error if it cannot start or write its
/// files.
bool run(const Settings& settings, std::span<const Device> devices);

}  // namespace uroce::testpmd::prompt
