// Which of a responder's READs its ReadCache copies.
#pragma once

#include "roce/transport/context.h"

namespace uroce::roce {

/// The response with `psn` is about to be built. If its READ will now save shared words, this
/// copies the READs that must not return newer bytes than those. No key may be held.
void copy_earlier_reads(Context& context, Qp& qp, Psn psn);

}  // namespace uroce::roce
