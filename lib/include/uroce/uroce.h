/* uroce: RoCEv2 in user space, behind the verbs API. This header brings in all the others. */
#ifndef UROCE_UROCE_H
#define UROCE_UROCE_H

#include <uroce/cm.h>
#include <uroce/device.h>
#include <uroce/embed.h>
#include <uroce/frames.h>
#include <uroce/port.h>
#include <uroce/verbs.h>

#endif
