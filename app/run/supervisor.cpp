#include "app/run/supervisor.h"

#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include <csignal>

#include "pmd/kernel/descriptor.h"

namespace uroce::app {

std::optional<int> fork_and_supervise() {
  sigset_t awaited;
  sigemptyset(&awaited);
  for (const int number : {SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGALRM}) {
    sigaddset(&awaited, number);
  }
  sigset_t earlier_mask;
  sigprocmask(SIG_BLOCK, &awaited, &earlier_mask);
  // If SIGCHLD were ignored, the child's status would be discarded.
  const sighandler_t earlier_action = std::signal(SIGCHLD, SIG_DFL);

  const pid_t child = fork();
  if (child < 0) refuse_with_errno("cannot start the program");
  if (child == 0) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    std::ignore = std::signal(SIGCHLD, earlier_action);
    sigprocmask(SIG_SETMASK, &earlier_mask, nullptr);
    return std::nullopt;
  }
  int status = 0;
  while (waitpid(child, &status, WNOHANG) != child) {
    siginfo_t arrived{};
    const int number = sigwaitinfo(&awaited, &arrived);
    // The terminal sends its signals to the child too.
    if (number > 0 && number != SIGCHLD && arrived.si_code != SI_KERNEL) kill(child, number);
  }
  return status;
}

int end_likewise(int wait_status) {
  if (WIFEXITED(wait_status)) return WEXITSTATUS(wait_status);
  const int number = WTERMSIG(wait_status);
  // A core of this process would replace the program's.
  const rlimit no_core{};
  setrlimit(RLIMIT_CORE, &no_core);
  sigset_t none;
  sigemptyset(&none);
  std::ignore = std::signal(number, SIG_DFL);
  sigprocmask(SIG_SETMASK, &none, nullptr);
  std::ignore = raise(number);
  // As a shell reports it, for a process that no signal of its own can end: a container's first.
  return 128 + number;
}

}  // namespace uroce::app
