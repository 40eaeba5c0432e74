// The environment in which uroce-run starts a program. The functions throw Error.
#pragma once

#include <filesystem>

#include "app/run/options.h"
#include "lib/dropin/variables.h"

namespace uroce::app {

/// An empty value removes the variable, which an outer uroce-run may have set.
void set_variable(const char* name, const std::string& value);

/// A line NAME=VALUE for each variable that set_variable() has set.
std::string changed_variables();

/// Says which device the program gets.
void describe_device(const RunOptions& options, const std::filesystem::path& direct_library);

/// Says how the job is tested and observed, and starts its capture file.
void describe_tests(const TestOptions& options);

void preload(const std::filesystem::path& library);

}  // namespace uroce::app
