// A library that is loaded with RTLD_DEEPBIND looks in its own dependencies before a preloaded
// library, and so binds to libibverbs and libc themselves. These functions put ours back in front
// of those two, and leave its other bindings alone.
#pragma once

namespace uroce::dropin {

void note_deep_load() noexcept;

/// Rebinds a library and its dependencies, once any has been loaded with RTLD_DEEPBIND. The wrapper
/// of dlopen() never regains control, so this waits for the program's first lookup in the library.
void rebind_if_deep(void* handle) noexcept;

}  // namespace uroce::dropin
