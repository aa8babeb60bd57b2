/* What one ElasticDL parameter server restores. */
#include "source/rows.h"
#include "tfckpt/elasticdl.h"
#include "views/tables.h"

tfckpt_status tfckpt_elasticdl_restore(tfckpt_source *source, uint32_t shard, uint32_t shards,
                                       const tfckpt_run *run, tfckpt_source **out,
                                       tfckpt_error *err) {
  if (shard >= shards)
    return tfckpt_fail(err, TFCKPT_INVALID_ARGUMENT,
                       "there is no shard %" PRIu32 " of %" PRIu32 "; they count from 0", shard,
                       shards);
  tfckpt_source *whole, *view = NULL;
  TFCKPT_TRY(tfckpt_view_tables(source, run, &whole, err));
  tfckpt_status st = tfckpt_view_new(whole, &view, err);
  for (size_t i = 0; !st && i < whole->entries.count; i++) {
    const tfckpt_tensor *tensor = &whole->entries.items[i].tensor;
    if (tensor->ids)
      st = tfckpt_view_add_share(view, whole, tensor, shard, shards, err);
    else if (tfckpt_elasticdl_shard_of_name(tfckpt_name_of(tensor), shards) == shard)
      st = tfckpt_view_add(view, whole, tensor, NULL, err);
  }
  if (!st) st = tfckpt_source_finish(view, err);
  tfckpt_close(whole);
  return tfckpt_source_hand_over(view, st, out);
}
