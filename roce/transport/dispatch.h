// Takes each received frame to the part of the transport that it is for, or counts why not.
#pragma once

#include "roce/transport/engine.h"

namespace uroce::roce {

enum class Origin : uint8_t { link, other_engine };

void dispatch(Engine& engine, std::span<const wire::RxFrame> frames, Origin origin);

}  // namespace uroce::roce
