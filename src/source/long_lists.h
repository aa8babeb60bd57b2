/* Loading a tensor that is one long list of varints. Read in chunks, it would pass through memory
 * twice: to find where each chunk starts, and to decode it. */
#ifndef TFCKPT_SOURCE_LONG_LISTS_H
#define TFCKPT_SOURCE_LONG_LISTS_H

#include "source/sweep.h"

/* Whether the region is all of such a tensor, with a stored byte at least for each element. */
bool tfckpt_is_long_list(tfckpt_source *source, const tfckpt_region *region, tfckpt_lane *lane);

/* Decodes it into its destination in one pass, on all threads. If it is anything else, or there is
 * any fault, this is TFCKPT_UNSUPPORTED, and the usual way reads it or names the cause. */
tfckpt_status tfckpt_long_list_load(tfckpt_source *source, const tfckpt_region *region,
                                    tfckpt_pass *pass, tfckpt_error *err);

#endif
