// Address handles.
#pragma once

#include "lib/verbs/domain.h"

namespace uroce::lib {

struct Ah final : Object, Face<ibv_ah> {
  Ah(Context& context, Pd& domain, const ibv_ah_attr& attr);

  roce::AddressVector vector;
  Use<Pd> pd;
};

}  // namespace uroce::lib
