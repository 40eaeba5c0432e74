#include "lib/dropin/interpose.h"

#include <dlfcn.h>

#include <cstdio>
#include <cstdlib>

namespace uroce::dropin {

void* find_hidden(const char* name) noexcept {
  if (void* function = dlsym(RTLD_NEXT, name)) return function;
  std::fprintf(stderr, "uroce: no library in LD_PRELOAD has %s: start the program with uroce-run\n",
               name);
  std::abort();
}

}  // namespace uroce::dropin
