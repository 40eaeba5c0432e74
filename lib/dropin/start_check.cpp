#include "lib/dropin/start_check.h"

#include <elf.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <climits>
#include <cstdlib>
#include <cstring>
#include <ranges>
#include <string_view>

#include "lib/dropin/variables.h"
#include "pmd/kernel/no_cancel.h"

namespace uroce::dropin {
namespace {

/// A program's file, mapped. It is empty if it cannot be read.
class Executable {
 public:
  explicit Executable(const char* path) {
    if (stat(path, &status_) != 0 || !S_ISREG(status_.st_mode)) return;
    const int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0) return;
    const auto size = static_cast<size_t>(status_.st_size);
    void* start = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, fd, 0);
    close(fd);
    if (start != MAP_FAILED) content_ = {static_cast<const char*>(start), size};
  }
  Executable(const Executable&) = delete;
  Executable& operator=(const Executable&) = delete;
  ~Executable() {
    if (!content_.empty()) munmap(const_cast<char*>(content_.data()), content_.size());
  }

  [[nodiscard]] bool is_elf() const { return content_.starts_with(ELFMAG); }

  [[nodiscard]] bool is_static() const {
    const auto header = read<Elf64_Ehdr>(0);
    return std::ranges::none_of(std::views::iota(0U, unsigned{header.e_phnum}), [&](unsigned i) {
      return read<Elf64_Phdr>(header.e_phoff + i * sizeof(Elf64_Phdr)).p_type == PT_INTERP;
    });
  }

  [[nodiscard]] bool changes_identity() const {
    return ((status_.st_mode & S_ISUID) != 0 && status_.st_uid != getuid()) ||
           ((status_.st_mode & S_ISGID) != 0 && status_.st_gid != getgid());
  }

  /// The library's own messages start so.
  [[nodiscard]] bool has_libibverbs_inside() const { return contains("libibverbs: Warning: "); }

  [[nodiscard]] bool names_an_rdma_library() const {
    constexpr std::array<std::string_view, 5> kLibraries{"libibverbs.so", "librdmacm.so",
                                                         "libfabric.so", "libucp.so", "libmpi.so"};
    return std::ranges::any_of(kLibraries, [this](auto name) { return contains(name); });
  }

 private:
  [[nodiscard]] bool contains(std::string_view text) const {
    return memmem(content_.data(), content_.size(), text.data(), text.size()) != nullptr;
  }

  /// Zero where the file ends too early.
  template <class T>
  [[nodiscard]] T read(size_t offset) const {
    T value{};
    if (offset < content_.size())
      content_.copy(reinterpret_cast<char*>(&value), sizeof value, offset);
    return value;
  }

  struct stat status_{};
  std::string_view content_;
};

using PathBuffer = std::array<char, PATH_MAX>;

/// As execvp() searches.
const char* find_in_path(const char* program, PathBuffer& found) {
  if (std::strchr(program, '/') != nullptr) return program;
  const char* folders = std::getenv("PATH");
  const std::string_view name = program;
  for (const auto folder :
       std::views::split(std::string_view(folders != nullptr ? folders : "/bin:/usr/bin"), ':')) {
    if (folder.size() + name.size() + 2 > found.size()) continue;
    char* end = std::ranges::copy(folder, found.data()).out;
    if (!folder.empty()) *end++ = '/';
    *std::ranges::copy(name, end).out = '\0';
    if (access(found.data(), X_OK) == 0) return found.data();
  }
  return "";
}

bool preloads_us(char* const* environment) {
  for (; environment != nullptr && *environment != nullptr; ++environment) {
    const std::string_view entry = *environment;
    if (entry.starts_with("LD_PRELOAD="))
      return entry.find(kPreloadedName) != std::string_view::npos;
  }
  return false;
}

void explain(std::string_view program, std::string_view reason) {
  const auto part = [](std::string_view words) {
    return iovec{const_cast<char*>(words.data()), words.size()};
  };
  const std::array parts{part("uroce: "), part(program), part(" will not see uroce0: "),
                         part(reason), part("\n")};
  std::ignore = writev(STDERR_FILENO, parts.data(), parts.size());
}

constexpr std::string_view kStaticLibibverbs =
    "it has libibverbs linked in statically; link it to the shared library";

void check_file(const char* path, char* const* environment) {
  const Executable file(path);
  if (!file.is_elf()) return;
  if (file.is_static()) {
    if (file.has_libibverbs_inside()) explain(path, kStaticLibibverbs);
  } else if (!preloads_us(environment)) {
    if (!file.names_an_rdma_library()) return;
    explain(path, "its environment has lost LD_PRELOAD; put uroce-run directly before it");
  } else if (file.changes_identity() && file.names_an_rdma_library()) {
    explain(path, "it is set-user-id or set-group-id, so the loader ignores LD_PRELOAD");
  }
}

}  // namespace

void check_start(const char* program, Lookup lookup, char* const* environment) noexcept {
  if (program == nullptr) return;
  const NoCancel no_cancel;
  PathBuffer found;
  check_file(lookup == Lookup::in_path ? find_in_path(program, found) : program, environment);
}

void check_for_static_libibverbs() noexcept {
  if (!Executable("/proc/self/exe").has_libibverbs_inside()) return;
  explain(program_invocation_name, kStaticLibibverbs);
}

}  // namespace uroce::dropin
