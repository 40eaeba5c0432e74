// The functions that take no object are the system library's. They are defined here too, so that
// dlsym() finds them through a handle of ours.
#include "lib/dropin/verb.h"

#define UROCE_HELPER(Result, name, parameters, arguments) \
  UROCE_STAND_IN(Result, name, UROCE_LIST parameters) { return UROCE_PASS_ON(name, arguments); }

// clang-format off
UROCE_HELPER(const char*, ibv_event_type_str, (int type), (type))
UROCE_HELPER(const char*, ibv_node_type_str, (int type), (type))
UROCE_HELPER(const char*, ibv_port_state_str, (int state), (state))
UROCE_HELPER(const char*, ibv_wc_status_str, (int status), (status))

UROCE_HELPER(int, ibv_rate_to_mbps, (int rate), (rate))
UROCE_HELPER(int, ibv_rate_to_mult, (int rate), (rate))
UROCE_HELPER(int, mbps_to_ibv_rate, (int megabits), (megabits))
UROCE_HELPER(int, mult_to_ibv_rate, (int multiple), (multiple))

UROCE_HELPER(void, ibv_copy_ah_attr_from_kern, (void* to, void* from), (to, from))
UROCE_HELPER(void, ibv_copy_qp_attr_from_kern, (void* to, void* from), (to, from))
UROCE_HELPER(void, ibv_copy_path_rec_from_kern, (void* to, void* from), (to, from))
UROCE_HELPER(void, ibv_copy_path_rec_to_kern, (void* to, void* from), (to, from))

UROCE_HELPER(const char*, ibv_get_sysfs_path, (), ())
UROCE_HELPER(int, ibv_read_sysfs_file,
             (const char* folder, const char* file, char* buffer, size_t size),
             (folder, file, buffer, size))

UROCE_HELPER(int, ibv_dofork_range, (void* address, size_t length), (address, length))
UROCE_HELPER(int, ibv_dontfork_range, (void* address, size_t length), (address, length))
// clang-format on
