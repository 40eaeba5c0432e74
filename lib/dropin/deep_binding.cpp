#include "lib/dropin/deep_binding.h"

#include <gnu/libc-version.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <mutex>
#include <vector>

#include "lib/dropin/dynamic_section.h"
#include "lib/dropin/interpose.h"

namespace uroce::dropin {
namespace {

constinit std::atomic<bool> has_deep_libraries = false;
/// A cache of the handles that have been rebound since the last deep load.
constinit std::array<std::atomic<void*>, 61> rebound_handles{};

/// Whether the loader made `page` read-only after it had relocated the library.
bool is_relro(const link_map* library, const char* page) {
  Dl_info place;
  dladdr(library->l_ld, &place);
  const auto* header = static_cast<const ElfW(Ehdr)*>(place.dli_fbase);
  const std::span segments(
      reinterpret_cast<const ElfW(Phdr)*>(static_cast<char*>(place.dli_fbase) + header->e_phoff),
      header->e_phnum);
  const uintptr_t page_end = reinterpret_cast<uintptr_t>(page) + getpagesize() - library->l_addr;
  return std::ranges::any_of(segments, [page_end](const ElfW(Phdr) & segment) {
    return segment.p_type == PT_GNU_RELRO && segment.p_vaddr < page_end &&
           page_end <= segment.p_vaddr + segment.p_memsz;
  });
}

void overwrite(const link_map* library, void** slot, void* function) {
  static constinit std::mutex mutex;
  char* page = reinterpret_cast<char*>(slot) - reinterpret_cast<uintptr_t>(slot) % getpagesize();
  const bool is_protected = is_relro(library, page);
  const std::lock_guard held(mutex);
  if (mprotect(page, 1, PROT_READ | PROT_WRITE) != 0) return;
  std::atomic_ref<void*>(*slot).store(function);
  if (is_protected) mprotect(page, 1, PROT_READ);
}

/// `library` is `handle` or one of its dependencies.
void rebind(const link_map* library, void* handle) {
  const DynamicSection facade(rebind);
  const link_map* libc = library_at(reinterpret_cast<void*>(gnu_get_libc_version));
  const auto rebind_slot = [&](const char* name, void** slot, bool is_lazy) {
    void* ours = facade.find(name);
    // glob() has two versions, of which we replace one.
    if (ours == nullptr || after_prefix(name, "glob") != nullptr) return;
    // A sanitizer or a tracer may be in front of us, and a mock in front of libibverbs.
    if (real_dlsym(RTLD_DEFAULT, name) != ours) return;
    void* theirs = real_dlsym(handle, name);
    if (theirs == nullptr || (library_at(theirs) != libc && !is_in_libibverbs(theirs))) return;
    // Until its first call, a lazy slot points into its own library.
    if (*slot == theirs || (is_lazy && library_at(*slot) == library)) {
      overwrite(library, slot, ours);
    }
  };
  const DynamicSection section(library);
  section.for_each_reference(
      DT_RELA, DT_RELASZ, [&](const char* name, void** slot) { rebind_slot(name, slot, false); });
  section.for_each_reference(DT_JMPREL, DT_PLTRELSZ,
                             [&](const char* name, void** slot) { rebind_slot(name, slot, true); });
}

const link_map* library_of(void* handle) {
  const link_map* library = nullptr;
  dlinfo(handle, RTLD_DI_LINKMAP, static_cast<void*>(&library));
  return library;
}

// The dependencies stay loaded for as long as `handle` does.
void rebind_with_dependencies(void* handle) {
  std::vector libraries{library_of(handle)};
  for (size_t next = 0; next < libraries.size(); ++next) {
    rebind(libraries[next], handle);
    DynamicSection(libraries[next]).for_each_needed([&libraries](const char* name) {
      void* needed = dlopen(name, RTLD_LAZY | RTLD_NOLOAD);
      if (needed == nullptr) return;
      const link_map* library = library_of(needed);
      dlclose(needed);
      if (std::ranges::count(libraries, library) == 0) libraries.push_back(library);
    });
  }
}

}  // namespace

void note_deep_load() noexcept {
  // A new library may get the handle of one that has been closed.
  for (std::atomic<void*>& handle : rebound_handles) handle = nullptr;
  has_deep_libraries = true;
}

// Inlined, its locals could keep the wrapper of dlsym() from jumping.
[[gnu::noinline]] void rebind_if_deep(void* handle) noexcept {
  if (!has_deep_libraries) return;
  auto& cached = rebound_handles[reinterpret_cast<uintptr_t>(handle) % rebound_handles.size()];
  if (cached == handle) return;
  try {
    rebind_with_dependencies(handle);
    cached = handle;
  } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): the next lookup tries again
  }
}

}  // namespace uroce::dropin
