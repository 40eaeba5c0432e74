#pragma once

#include "app/testpmd/options/settings.h"

namespace uroce::testpmd::prompt {

/// Runs the scripts, and then reads standard input if the settings say so. Returns whether all that
/// was expected came about. Throws Error, as when a script fails.
bool run(const Settings& settings, std::span<const Device> devices);

}  // namespace uroce::testpmd::prompt
