/* Which parts of a tensor are stored. */
#ifndef CLI_SLICE_MAP_H
#define CLI_SLICE_MAP_H

#include <tfckpt.h>

/* Lists the stored slices, after a picture of them if the rank is 1 or 2. */
void cli_print_slice_map(const tfckpt_tensor *tensor, bool with_shards);

#endif
