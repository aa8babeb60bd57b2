/* A narrow slice cannot be read without much of its neighbours. So payloads whose slices lie side
 * by side form a band, which is read once, as one region, and dealt out to them. */
#ifndef TFCKPT_SOURCE_BANDS_H
#define TFCKPT_SOURCE_BANDS_H

#include "source/sink.h"

/* Sets `band` in the payloads that gain by one. A format may then put them in any order, or a few
 * at a time: each keeps its chunks, with whichever others it is read. */
tfckpt_status tfckpt_bands_find(tfckpt_sink *sink, tfckpt_payload *payloads, size_t count,
                                tfckpt_error *err);

/* Whether `b` is of the band of `a`, and has the slice that follows. */
bool tfckpt_band_goes_on(const tfckpt_payload *a, const tfckpt_payload *b);

/* The region of a band's payloads from `first` to `last`. It points to `box`, which this fills. */
tfckpt_region tfckpt_band_region(const tfckpt_payload *first, const tfckpt_payload *last,
                                 tfckpt_extent *box);

/* Sets `out` to the payload's share of a chunk of its band, which may have no elements. */
tfckpt_status tfckpt_band_share(const tfckpt_payload *payload, const tfckpt_request *chunk,
                                tfckpt_arena *scratch, tfckpt_request *out, tfckpt_error *err);

#endif
