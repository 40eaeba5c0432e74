// What the prompt calls the constants of the verbs.
#pragma once

#include "app/testpmd/prompt/language/parameter.h"

namespace uroce::testpmd::prompt {

Choices qp_types();
Choices qp_states();
Choices path_mtus();
Choices access_rights();
Choices completion_statuses();
Choices completion_opcodes();

/// The connection manager's events are numbered from here, after the device's.
inline constexpr uint64_t kFirstCmEvent = 0x100;
Choices event_types();

/// Such as "remote-read,remote-write".
std::string rights_text(uint64_t access);

}  // namespace uroce::testpmd::prompt
