// What the queries of <uroce/device.h> tell, for a caller that has the device's lock.
#pragma once

#include "lib/verbs/qp.h"

namespace uroce::lib {

std::vector<pmd::NamedCount> device_counts(Device& device);
std::vector<pmd::NamedCount> qp_counts(const roce::Qp& qp);
uroce_qp_status status_of(const roce::Qp& qp);

}  // namespace uroce::lib
