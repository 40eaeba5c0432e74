// Valgrind's Memcheck tracks which bytes are initialised, and a NIC is outside its view.
#pragma once

#include "roce/wire/kernel/kernel.h"

namespace uroce::wire {

/// Under Memcheck, a kernel that runs `kernel` and marks all that it wrote as initialised: a
/// program may send padding that it never set, and may use any byte that arrives. Otherwise it
/// returns `kernel`. Call it once.
Kernel adapted_to_memcheck(const Kernel& kernel);

}  // namespace uroce::wire
