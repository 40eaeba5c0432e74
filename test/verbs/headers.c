/* Each public header is strict C11, and needs no other before it. */
#include UROCE_HEADER
