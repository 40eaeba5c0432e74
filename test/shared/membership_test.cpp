// Who gets into a device, and what its members go on doing when their surroundings change.
#include <sched.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <future>
#include <thread>

#include "lib/base/log.h"
#include "test/shared/site.h"
#include "test/support/descriptors.h"

namespace uroce::test {
namespace {

using namespace std::chrono_literals;
namespace fs = std::filesystem;

/// Runs `work` on another thread while the site's nodes are polled.
auto while_polling(Site& site, auto work) {
  auto result = std::async(std::launch::async, work);
  site.run_until([&] { return result.wait_for(0s) == std::future_status::ready; });
  return result.get();
}

TEST(a_folder_that_others_could_open_is_refused) {
  const Scratch scratch;
  const fs::path folder = shared::runtime_folder(scratch.path);
  CHECK(fs::status(folder).permissions() == fs::perms::owner_all);
  const auto refusal = [&](const char* private_name) {
    return refusal_of([&] { shared::open_port({scratch.path, private_name}, lib::log); });
  };
  fs::permissions(folder, fs::perms::group_exec, fs::perm_options::add);
  CHECK(refusal("").find("open to other users") != std::string::npos);
  fs::remove(folder);
  fs::create_directory_symlink(scratch.path, folder);
  CHECK(refusal("").find("is not a directory") != std::string::npos);
  CHECK(refusal("../x").ends_with("the /"));
}

TEST(a_runtime_directory_may_be_longer_than_a_socket_address) {
  Site site;
  const shared::Place place{site.place().runtime_dir + "/" + std::string(200, 'x')};
  Node& node = site.add(shared::open_port(place, lib::log));
  site.write(node, join(node, node).a, node, 100);
}

TEST(a_device_outlives_its_folder) {
  Site site;
  site.add_daemon();
  Node& far = site.add_far_host();
  Node& a = site.add_client();
  Node& b = site.add_client();
  std::ignore = a.listen("0.0.0.0", 7000);
  for (int round = 0; round < 2; ++round) {
    fs::remove_all(site.place().runtime_dir);
    site.connect(b, a, 7000);
    Node& late =
        site.add(while_polling(site, [&] { return shared::open_port(site.place(), lib::log); }));
    CHECK_EQ(bind_to(late.create_id(), "0.0.0.0", 7000), EADDRINUSE);
    site.connect(late, a, 7000);
    site.write(late, join(late, far).a, far, 100'000);
  }
}

TEST(a_device_without_its_folder_takes_in_no_process_of_another) {
  Site site;
  std::ignore = site.add_client("one").listen("0.0.0.0", 7000);
  fs::remove_all(site.place().runtime_dir);
  CHECK_EQ(bind_to(site.add_client("two").create_id(), "0.0.0.0", 7000), 0);
  CHECK_EQ(bind_to(Site().add_client("one").create_id(), "0.0.0.0", 7000), 0);
}

TEST(a_stopped_member_does_not_hold_up_a_new_one) {
  Site site;
  Node& stopped = site.add_client();
  std::ignore = stopped.listen("0.0.0.0", 7000);
  stopped.is_stopped = true;
  CHECK_EQ(bind_to(site.add_client().create_id(), "0.0.0.0", 7000), EADDRINUSE);
}

/// Unlike seteuid(), this changes only the calling thread.
void become_another_user() { CHECK_EQ(syscall(SYS_setresuid, -1, 54321, -1), 0); }

uint64_t password_of(const rings::Membership& member, rings::Slot slot) {
  uint64_t password = 0;
  const off_t offset =
      rings::DeviceFiles::kPasswordsOffset + value_of(slot) * off_t{sizeof password};
  CHECK_EQ(pread(member.files->registry.get(), &password, sizeof password, offset),
           sizeof password);
  return password;
}

/// Calls until no more calls can wait. A call keeps its place after the caller has hung up.
void fill_backlog(std::string_view listener) {
  while (rings::Socket::connect(listener).is_open()) continue;
  CHECK_EQ(errno, EAGAIN);
}

TEST(a_member_with_a_full_backlog_is_waited_for) {
  Site site;
  Node& busy = site.add_client();
  std::ignore = busy.listen("0.0.0.0", 7000);
  fill_backlog(rings::SocketName::of_listener(other_member(site.add_bare_member()).token));
  fs::remove_all(site.place().runtime_dir);
  auto port =
      std::async(std::launch::async, [&] { return shared::open_port(site.place(), lib::log); });
  CHECK(port.wait_for(200ms) == std::future_status::timeout);
  site.run_until([&] { return port.wait_for(0s) == std::future_status::ready; });
  CHECK_EQ(bind_to(site.add(port.get()).create_id(), "0.0.0.0", 7000), EADDRINUSE);
}

TEST(another_users_full_backlog_does_not_hold_up_a_new_device) {
  if (geteuid() != 0) skip("only root can act as another user");
  Site site;
  const auto name = rings::SocketName::of_listener(site.add_bare_member().registry.self().token);
  const rings::Socket impostor = while_polling(site, [&] {
    become_another_user();
    return rings::Socket::listen(name);
  });
  fill_backlog(name);
  CHECK_EQ(bind_to(site.add_client().create_id(), "0.0.0.0", 7000), 0);
}

// A process loses its POSIX locks on a file when it closes any descriptor of that file.
TEST(a_file_that_another_user_sends_is_never_received) {
  if (geteuid() != 0) skip("only root can act as another user");
  Site site;
  Node& node = site.add_client();
  const auto listener = rings::SocketName::of_listener(other_member(site.add_bare_member()).token);
  const Descriptor file(memfd_create("locked", MFD_CLOEXEC));
  CHECK_EQ(lockf(file.get(), F_LOCK, 0), 0);
  const LogCapture log;
  while_polling(site, [&] {
    become_another_user();
    return rings::Socket::connect(listener).send(rings::bytes_of(rings::Greeting{}),
                                                 std::array{file.get()});
  });
  site.run_until([&] { return node.counter("ring_refusals") == 1; });
  struct flock found{.l_type = F_WRLCK};
  CHECK_EQ(fcntl(file.get(), F_OFD_GETLK, &found), 0);
  CHECK_EQ(found.l_type, F_WRLCK);
}

TEST(another_user_is_given_neither_the_files_nor_a_ring) {
  if (geteuid() != 0) skip("only root can act as another user");
  Site site;
  Node& node = site.add_client();
  const rings::Membership member = site.add_bare_member();
  const auto listener = rings::SocketName::of_listener(other_member(member).token);
  const LogCapture log;
  const auto is_answered = [&](uint64_t password) {
    return while_polling(site, [&] {
      become_another_user();
      const rings::Socket socket = rings::Socket::connect(listener);
      const rings::Greeting greeting{.kind = rings::Greeting::Kind::join,
                                     .token = rings::Token{member.files->key},
                                     .password = password};
      socket.send(rings::bytes_of(greeting));
      rings::Message answer;
      return socket.receive(answer, 10s) == rings::Socket::Result::done;
    });
  };
  CHECK(!is_answered(0));
  CHECK(!is_answered(password_of(member, member.registry.slot())));
  CHECK_EQ(node.counter("ring_refusals"), 2);
  CHECK(log.last.ends_with("does not belong to this device"));
  CHECK(is_answered(password_of(member, other_member(member).slot)));

  // The other user listens under the name of a member that has closed its socket.
  rings::Membership leaving = site.add_bare_member();
  const rings::Identity left = leaving.registry.self();
  leaving.listener = {};
  const rings::Socket impostor = while_polling(site, [&] {
    become_another_user();
    return rings::Socket::listen(rings::SocketName::of_listener(left.token));
  });
  rings::Socket socket;
  CHECK(member.call(left, {}, {}, socket) == rings::Socket::Result::closed);
}

/// Runs `body` in a child process, to which every user looks like the overflow user.
void in_unmapped_user_namespace(const std::function<void()>& body, Site& parents_site) {
  constexpr int kNoNamespace = 77;
  const pid_t child = fork();
  if (child == 0) {
    if (unshare(CLONE_NEWUSER) != 0) _exit(kNoNamespace);
    try {
      body();
    } catch (...) {
      _exit(1);
    }
    _exit(0);
  }
  int status = -1;
  parents_site.run_until([&] { return waitpid(child, &status, WNOHANG) == child; });
  if (WEXITSTATUS(status) == kNoNamespace) skip("this process cannot make a user namespace");
  CHECK_EQ(status, 0);
}

TEST(where_all_users_look_alike_a_caller_must_give_the_password) {
  Site unused;
  const auto body = [] {
    Site site;
    Node& a = site.add_client();
    const rings::Membership member = site.add_bare_member();
    const rings::Socket socket =
        rings::Socket::connect(rings::SocketName::of_listener(other_member(member).token));
    const rings::Greeting greeting{.kind = rings::Greeting::Kind::join,
                                   .token = rings::Token{member.files->key}};
    socket.send(rings::bytes_of(greeting));
    const LogCapture log;
    rings::Message answer;
    site.run_until([&] { return socket.receive(answer) != rings::Socket::Result::later; });
    CHECK(!answer.files[0].is_open());
    CHECK(log.last.ends_with("does not belong to this device"));
    Node& b = site.add_client();
    site.write(a, join(a, b).a, b, 100);
  };
  in_unmapped_user_namespace(body, unused);
}

TEST(a_member_in_an_unmapped_user_namespace_reaches_one_outside) {
  Site site;
  site.add_client();
  const auto files = site.add_bare_member().files;
  const auto body = [&] {
    const rings::Membership inside = rings::Membership::join(nullptr, files);
    rings::Socket socket;
    rings::Message answer;
    const rings::Greeting question{.kind = rings::Greeting::Kind::question};
    CHECK(inside.call(other_member(inside), question, {}, socket) == rings::Socket::Result::done);
    CHECK(socket.receive(answer, 10s) == rings::Socket::Result::done);
  };
  in_unmapped_user_namespace(body, site);
}

TEST(a_peer_costs_no_descriptor) {
  Site site;
  std::array<Node*, 6> nodes{};
  for (Node*& node : nodes) node = &site.add_client();
  const int before = open_descriptors();
  for (Node* from : nodes) {
    for (Node* to : nodes) site.write(*from, join(*from, *to).a, *to, 100);
  }
  CHECK_EQ(open_descriptors(), before);
}

// UBSan needs a pipe to check a virtual call, and reports a fault if it gets none.
#ifndef __SANITIZE_ADDRESS__
/// While it lives, no descriptor can be opened from this number up.
struct DescriptorLimit {
  explicit DescriptorLimit(rlim_t limit) {
    getrlimit(RLIMIT_NOFILE, &usual);
    const rlimit lowered{limit, usual.rlim_max};
    setrlimit(RLIMIT_NOFILE, &lowered);
  }
  DescriptorLimit(const DescriptorLimit&) = delete;
  DescriptorLimit& operator=(const DescriptorLimit&) = delete;
  ~DescriptorLimit() { setrlimit(RLIMIT_NOFILE, &usual); }

  rlimit usual{};
};

TEST(processes_with_no_descriptor_left_still_meet) {
  Site site;
  Node& a = site.add_client();
  Node& b = site.add_client();
  const DescriptorLimit limit(128);
  std::vector<Descriptor> rest;
  while (rest.emplace_back(dup(STDERR_FILENO)).is_open()) continue;
  site.write(a, join(a, b).a, b, 100);
  CHECK_EQ(a.counter("ring_refusals"), 0);
  CHECK_EQ(b.counter("ring_refusals"), 0);
}

TEST(a_ring_that_found_even_the_spare_descriptors_gone_is_reported_and_taken_later) {
  Site site;
  Node& a = site.add_client();
  Node& b = site.add_client();
  post(join(a, b, {.timeout = 0}).a, {.opcode = IBV_WR_RDMA_WRITE});
  uroce_poll(a.context);
  {
    const LogCapture log;
    const DescriptorLimit limit(0);
    site.run_until([&] { return b.counter("ring_refusals") > 0; });
    CHECK(log.last.ends_with("Too many open files"));
  }
  CHECK_EQ(site.completion(a).status, 0);
}
#endif

TEST(a_new_private_device_removes_those_that_have_long_been_unused) {
  Site site;
  const auto old_folder_of = [&](const char* name) {
    const fs::path folder = shared::device_folder({site.place().runtime_dir, name});
    fs::last_write_time(folder, fs::file_time_type::clock::now() - 1h);
    return folder;
  };
  site.add_client("ended").die();
  site.add_client("running");
  const std::array folders{old_folder_of("ended"), old_folder_of("running")};
  site.add_client("new");
  CHECK(!fs::exists(folders[0]));
  CHECK(fs::exists(folders[1]));
}

TEST(a_private_device_is_removed_only_by_its_last_member) {
  Site site;
  const shared::Place job{site.place().runtime_dir, "job"};
  site.add_client("job");
  Node& other = site.add_client("job");
  const fs::path folder = shared::device_folder(job);
  shared::remove_private_device(job, true);
  other.die();
  shared::remove_private_device(job, false);
  CHECK(fs::exists(folder / "members"));
  shared::remove_private_device(job, true);
  CHECK(!fs::exists(folder));
}

}  // namespace
}  // namespace uroce::test
