// uroce-run --force-rdma.
#pragma once

namespace uroce::app {

/// Sets the variables that keep Open MPI, MPICH, UCX and libfabric off shared memory and TCP,
/// apart from those that the user has set, in the environment or in a file of their own.
void steer_middleware_to_device();

}  // namespace uroce::app
