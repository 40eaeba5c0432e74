// The tables of options.
#pragma once

#include "app/testpmd/options/settings.h"

namespace uroce::testpmd {

// Each group writes to its argument.
app::OptionGroup traffic_options(RunOptions& run);
app::OptionGroup qp_options(Plan& plan);
app::OptionGroup fault_options(Plan& plan);
app::OptionGroup connection_options(Settings& settings);
app::OptionGroup manual_options(Settings& settings);
app::OptionGroup prompt_options(PromptOptions& prompt);
app::OptionGroup general_options(Settings& settings);

}  // namespace uroce::testpmd
