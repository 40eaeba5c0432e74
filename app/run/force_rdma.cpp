#include "app/run/force_rdma.h"

#include <algorithm>
#include <fstream>
#include <vector>

#include "app/run/environment.h"

namespace uroce::app {
namespace {

struct Setting {
  std::string_view name;
  std::string value;
  /// Other variables with which the user may have made the same choice.
  std::vector<const char*> synonyms;
};

struct Middleware {
  /// What turns a name in its files into that of a variable.
  std::string_view prefix;
  /// The user's own files, which a variable would override.
  std::vector<std::string> files;
  std::vector<Setting> settings;
};

std::vector<Middleware> known_middleware() {
  const std::string home = dropin::variable("HOME");
  return {
      // Open MPI takes UCX only for Mellanox devices unless told otherwise. Shared windows still
      // need the sm component, so UCX gets a priority above its 100.
      {"OMPI_MCA_",
       {home + "/.openmpi/mca-params.conf"},
       {{"pml", "ucx"},
        {"osc", "ucx,sm"},
        {"osc_ucx_priority", "200"},
        {"pml_ucx_tls", "any", {"OMPI_MCA_opal_common_ucx_tls"}},
        {"pml_ucx_devices", "any", {"OMPI_MCA_opal_common_ucx_devices"}}}},
      // MPICH then takes every other rank for one on another host.
      {"",
       {},
       {{"MPIR_CVAR_NOLOCAL",
         "1",
         {"MPIR_CVAR_NO_LOCAL", "MPICH_NOLOCAL", "MPICH_NO_LOCAL", "MPIR_PARAM_NOLOCAL"}}}},
      {"",
       {home + "/ucx.conf", dropin::variable("UCX_CONFIG_DIR") + "/ucx.conf", "ucx.conf"},
       {{"UCX_TLS", "rc_verbs,ud_verbs,self"}}},
      {"", {}, {{"FI_PROVIDER", "verbs"}}},
  };
}

/// The files have lines such as "name = value".
bool file_sets(const std::string& path, std::string_view name) {
  std::ifstream file(path);
  for (std::string line; std::getline(file >> std::ws, line);) {
    if (line.substr(0, line.find_first_of("= \t")) == name) return true;
  }
  return false;
}

bool is_set(const char* variable) { return std::getenv(variable) != nullptr; }

}  // namespace

void steer_middleware_to_device() {
  for (const Middleware& middleware : known_middleware()) {
    for (const Setting& setting : middleware.settings) {
      const std::string name = std::string(middleware.prefix).append(setting.name);
      const auto sets_it = [&](const std::string& path) { return file_sets(path, setting.name); };
      const bool is_chosen = is_set(name.c_str()) ||
                             std::ranges::any_of(setting.synonyms, is_set) ||
                             std::ranges::any_of(middleware.files, sets_it);
      if (!is_chosen) set_variable(name.c_str(), setting.value);
    }
  }
}

}  // namespace uroce::app
