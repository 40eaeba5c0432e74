#include "pmd/rings/membership.h"

#include <sys/stat.h>

#include <algorithm>
#include <cinttypes>
#include <cstdio>
#include <fstream>
#include <map>
#include <random>
#include <sstream>
#include <thread>

#include "pmd/kernel/folder_entries.h"
#include "roce/base/secret.h"

namespace uroce::rings {
namespace {

using namespace std::chrono_literals;

/// A token starts with bits of its device's key, so that the device's sockets can be listed. The
/// rest is random, so that another user cannot take its name beforehand.
constexpr int kRandomBits = kTokenBits / 2;
constexpr uint64_t kRandomMask = (uint64_t{1} << kRandomBits) - 1;

Token new_token(uint64_t key) {
  return static_cast<Token>((key & kRandomMask) << kRandomBits |
                            (std::random_device()() & kRandomMask));
}

off_t password_offset(Slot slot) {
  return DeviceFiles::kPasswordsOffset + value_of(slot) * off_t{sizeof Greeting::password};
}

struct stat status_of(const Descriptor& file) {
  struct stat found{};
  if (fstat(file.get(), &found) != 0) refuse_with_errno("cannot examine a file of the device");
  return found;
}

/// The folder keeps other users out. The file itself is open to all, so that a member which has
/// changed its user can open it again for a forked child.
Descriptor open_device_file(const Folder& folder, std::string_view name) {
  const std::string path = folder / name;
  const std::string shown = folder.path() / name;
  Descriptor file = opened(open(path.c_str(), O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600),
                           "cannot open ", shown);
  fchmod(file.get(), 0666);
  return file;
}

/// Whether other users can look like `user`. A user namespace shows all the users that it does not
/// map as one, the overflow user.
bool is_ambiguous(uid_t user) {
  uid_t overflow_user = 65534;
  std::ifstream("/proc/sys/kernel/overflowuid") >> overflow_user;
  if (user != overflow_user) return false;
  uint64_t inner = 0;
  uint64_t outer = 0;
  uint64_t mapped = 0;
  std::ifstream("/proc/self/uid_map") >> inner >> outer >> mapped;
  return mapped != UINT32_MAX;
}

/// The inodes of the listeners that may be this device's.
std::map<Token, uint32_t> list_listeners(uint64_t key) {
  constexpr const char* kPath = "/proc/thread-self/net/unix";
  std::ifstream table(kPath);
  if (!table && errno != ENOENT && errno != EACCES) refuse_with_errno("cannot read ", kPath);
  table.clear();
  table.exceptions(std::ios::badbit);
  std::map<Token, uint32_t> listeners;
  for (std::string line; std::getline(table, line);) {
    constexpr std::string_view kStart = "@uroce-";
    const size_t start = line.find(kStart);
    if (start == std::string::npos) continue;
    const uint64_t token = std::strtoull(&line[start + kStart.size()], nullptr, 16);
    if (token >> kRandomBits != (key & kRandomMask)) continue;
    // The calls that a listener has taken, and the doorbell, have its token too.
    constexpr unsigned kListening = 1U << 16;
    std::string skipped;
    unsigned flags = 0;
    uint32_t inode = 0;
    std::istringstream(line) >> skipped >> skipped >> skipped >> std::hex >> flags >> skipped >>
        skipped >> std::dec >> inode;
    if (flags == kListening) listeners.emplace(static_cast<Token>(token), inode);
  }
  return listeners;
}

/// `closed` means that it is no member of this device, or not any more.
Socket::Result ask_for_files(Token member, uint32_t inode, Duration timeout, DeviceFiles& files) {
  const Socket socket = Socket::connect(SocketName::of_listener(member));
  // A member whose backlog is full is only busy. A stranger's full backlog must not hold us up.
  if (!socket.is_open() && errno == EAGAIN && Socket::owner_of(inode) == geteuid()) {
    std::this_thread::sleep_for(timeout);
    return Socket::Result::later;
  }
  const Greeting greeting{.kind = Greeting::Kind::join, .token = static_cast<Token>(files.key)};
  if (socket.peer().uid != geteuid()) return Socket::Result::closed;
  if (socket.send(bytes_of(greeting)) != Socket::Result::done) return Socket::Result::later;
  Message answer;
  const Socket::Result result = socket.receive(answer, timeout);
  if (result != Socket::Result::done) return result;
  if (answer.lost_files) refuse(EMFILE, "cannot join the device: ", describe_errno(EMFILE));
  if (!answer.files[1].is_open()) return Socket::Result::closed;
  files.registry = std::move(answer.files[0]);
  files.ports = std::move(answer.files[1]);
  return result;
}

DeviceFiles find_files(const Membership::Location& location) {
  const auto& [folder, key] = location;
  DeviceFiles files{open_device_file(folder, "registry"), open_device_file(folder, "ports"), key};
  const auto has_members = [&] { return Registry::is_in_use(LockFile(files.registry)); };
  // Without a user to check, a stranger could answer with files of its own.
  if (has_members() || is_ambiguous(geteuid())) return files;
  // Either the device is new, or its members have files that were removed from the folder.
  const auto end = std::chrono::steady_clock::now() + 5s;
  std::map<Token, uint32_t> candidates = list_listeners(key);
  for (Duration timeout = 50ms; !candidates.empty();
       timeout = std::min<Duration>(2 * timeout, 1s)) {
    for (auto member = candidates.begin(); member != candidates.end();) {
      if (has_members()) return files;
      if (std::chrono::steady_clock::now() > end) {
        refuse(ETIMEDOUT, folder.path().native(), " was removed while the device was in use, and ",
               "its processes do not answer: let them run, or end them");
      }
      const Socket::Result result = ask_for_files(member->first, member->second, timeout, files);
      if (result == Socket::Result::done) return files;
      member = result == Socket::Result::closed ? candidates.erase(member) : std::next(member);
    }
  }
  return files;
}

}  // namespace

SocketName::SocketName(Token token, const char* use) {
  std::snprintf(&name_[1], name_.size() - 1, "uroce-%012" PRIx64 "-%.5s",
                static_cast<uint64_t>(token) % (uint64_t{1} << kTokenBits), use);
}

Membership::Membership(std::shared_ptr<const DeviceFiles> device)
    : files(std::move(device)),
      registry(files->registry, new_token(files->key)),
      user_(status_of(files->registry).st_uid),
      password_(draw_secret()) {
  // If the file system is full, only callers that run as the device's user are admitted.
  std::ignore =
      pwrite(files->registry.get(), &password_, sizeof password_, password_offset(registry.slot()));
  if (is_ambiguous(*user_)) user_.reset();
  if (geteuid() != user_) registry.declare_user(geteuid());
  listener = Socket::listen(SocketName::of_listener(registry.self().token));
  doorbell = Socket::datagram(SocketName::of_doorbell(registry.self().token));
}

Membership Membership::join(const std::function<Location()>& locate,
                            std::shared_ptr<const DeviceFiles> inherited) {
  constexpr int kTries = 16;
  for (int tries = 1;; ++tries) {
    try {
      Membership joined(inherited ? std::exchange(inherited, nullptr)
                                  : std::make_shared<DeviceFiles>(find_files(locate())));
      // From now on a new process finds our sockets. But if the files have neither a name nor
      // another member, one may have founded the device anew a moment ago.
      if (is_linked(joined.files->registry) || joined.registry.everybody().size() > 1) {
        return joined;
      }
      refuse(ENOENT, "the device's folder keeps being removed");
    } catch (const Error& error) {
      // The folder was removed just now, or the token was taken.
      if (tries == kTries || (error.code() != ENOENT && error.code() != EADDRINUSE)) throw;
    }
  }
}

Socket::Result Membership::call(Identity member, Greeting greeting,
                                std::span<const int> files_to_send, Socket& socket) const {
  socket = Socket::connect(SocketName::of_listener(member.token));
  if (!socket.is_open()) return errno == EAGAIN ? Socket::Result::later : Socket::Result::closed;
  const uid_t callee = socket.peer().uid;
  const std::optional<uid_t> declared = registry.declared_user(member.slot);
  // A live member holds its listener's name, and no stranger can bind that.
  const bool is_plausible = callee == declared || !user_;
  if (callee != user_ && !(is_plausible && registry.is_alive(member))) {
    return Socket::Result::closed;
  }
  if (geteuid() != user_ || declared) {
    std::ignore = pread(files->registry.get(), &greeting.password, sizeof greeting.password,
                        password_offset(member.slot));
    // A dead member's slot may already hold its successor's password.
    if (!registry.is_alive(member)) return Socket::Result::closed;
  }
  // A member that is flooded with calls hangs up on the slow ones.
  const Socket::Result sent = socket.send(bytes_of(greeting), files_to_send);
  return sent == Socket::Result::done ? sent : Socket::Result::later;
}

bool Membership::admits(const Socket& caller, const Greeting& greeting) const {
  return caller.peer().uid == user_ || greeting.password == password_;
}

void Membership::share_files(const Socket& caller, const Greeting& greeting) const {
  if (greeting.token != static_cast<Token>(files->key)) return;
  caller.send(bytes_of(kVersion), std::array{files->registry.get(), files->ports.get()});
}

}  // namespace uroce::rings
