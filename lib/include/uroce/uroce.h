/* uroce: RoCEv2 in user space, behind the verbs API. This header includes all the others.
 *
 * These rules hold for every function, unless its own comment says otherwise:
 *
 * - Any thread may call it, also while other threads use the device. On a device that was opened
 *   with UROCE_DEVICE_SINGLE_THREADED, only one thread at a time may.
 * - After it has failed, uroce_last_error() gives the reason in words.
 * - A callback that the library runs must not call it. */
#ifndef UROCE_UROCE_H
#define UROCE_UROCE_H

#include <uroce/cm.h>
#include <uroce/device.h>
#include <uroce/embed.h>
#include <uroce/frames.h>
#include <uroce/port.h>
#include <uroce/verbs.h>

#endif
