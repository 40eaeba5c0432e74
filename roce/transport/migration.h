// Automatic path migration. A packet's MigReq bit is set only while its sender has no alternate
// path loaded, so the bit both arms the peer and, by coming back, moves it.
#pragma once

#include "roce/transport/context.h"

namespace uroce::roce {

/// Makes the alternate path the only one, and raises PATH_MIG.
void migrate(Context& context, Qp& qp);

/// For a QP that is rearming or armed. False if the packet asks for a migration to some other path
/// than the alternate.
bool follow_peer_migration(Context& context, Qp& qp, const wire::Packet& packet);

}  // namespace uroce::roce
