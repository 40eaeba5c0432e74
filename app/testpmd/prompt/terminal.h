#pragma once

#include "app/testpmd/prompt/session.h"

namespace uroce::testpmd::prompt {

/// Runs what the user types, with line editing, history and completion, until they leave.
void read_typed_lines(Session& session);

}  // namespace uroce::testpmd::prompt
