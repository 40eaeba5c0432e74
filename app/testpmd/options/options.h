// The tables of options. Each writes to its argument.
#pragma once

#include "app/testpmd/options/settings.h"

namespace uroce::testpmd {

/// The options of the runs, which the initiator decides. The prompt's `set` has them too.
std::vector<app::OptionGroup> run_options(RunOptions& run);
/// The options that each end has for itself. `set` has these as well.
app::OptionGroup long_run_options(RunOptions& run);
app::OptionGroup connection_options(Settings& settings);
app::OptionGroup manual_options(Settings& settings);
app::OptionGroup prompt_options(PromptOptions& prompt);
app::OptionGroup general_options(Settings& settings);

}  // namespace uroce::testpmd
