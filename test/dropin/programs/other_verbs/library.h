#pragma once

const char* verbs_release(void);
void** ibv_get_device_list(int* count);
