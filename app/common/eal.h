// DPDK's environment for the life of a program, with its chatter held back.
#pragma once

#include <cstdint>
#include <string>

#include "app/common/eal_arguments.h"

namespace uroce::app {

class Eal {
 public:
  /// Starts `lcores` lcores unless the arguments choose some. Throws Error, with `advice` on how
  /// to mend the arguments.
  Eal(const std::string& program, const EalArguments& arguments, unsigned lcores,
      const std::string& advice);
  Eal(const Eal&) = delete;
  Eal& operator=(const Eal&) = delete;
  ~Eal();

  /// DPDK's last errors, each indented on a new line, to follow a message of ours.
  /// Empty if a log level was set, since they were then printed as they came.
  static std::string complaints();

  /// Refuses an id that is not a port's, and lists those that are.
  static void require_port(uint16_t port_id);

 private:
  void clean_up() const;

  /// The EAL keeps pointers into its arguments.
  std::vector<std::string> words_;
  std::vector<char*> argv_;
  bool had_memif_port_ = false;
};

}  // namespace uroce::app
