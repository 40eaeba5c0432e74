#pragma once

const char* verbs_release(void);  // NOLINT(modernize-redundant-void-arg): this is C
void** ibv_get_device_list(int* count);
