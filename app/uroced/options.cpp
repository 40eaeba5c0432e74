#include "app/uroced/options.h"

#include "roce/base/error.h"

namespace uroce::app {
namespace {

Program describe(DaemonOptions& options) {
  const Setter set_user = [&options](std::string_view name) {
    options.user = User::find(std::string(name));
  };
  const OptionGroup device{
      "Device",
      {
          {"--user", "NAME", "Open the port as root, then become this user", set_user},
          {"--runtime-dir", "DIR", "Directory for the device's shared files (/dev/shm)",
           set_text(options.runtime_dir)},
      }};
  return {"uroced",
          "[--user NAME] [--runtime-dir DIR] PORT",
          "Connects the programs that one user runs under uroce-run to a network port.\n"
          "It stays in the foreground until SIGINT or SIGTERM.",
          {device, port_choice_group(options.port, "PORT")}};
}

}  // namespace

std::optional<DaemonOptions> parse_daemon_options(std::span<const std::string> arguments) {
  DaemonOptions options;
  const Program program = describe(options);
  const std::optional<OptionNames> given =
      parse_command_line(program, take_options(program, arguments));
  if (!given) return std::nullopt;
  if (!arguments.empty()) {
    refuse(EINVAL, "'", printable(arguments[0]),
           "' is not an option: start programs with uroce-run");
  }
  check_port_choice(options.port, *given);
  return options;
}

}  // namespace uroce::app
