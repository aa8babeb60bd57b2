/* The one write job, behind converting, merging, averaging and saving. */
#include "jobs/share.h"
#include "jobs/target.h"
#include "views/keys_and_values.h"
#include "views/tables.h"

static const char *refusal(const tfckpt_target *target, const tfckpt_source *source,
                           const tfckpt_tensor *tensor) {
  const tfckpt_format_ops *format = target->format;
  const char *layout = target->sink.options.layout;
  if (!tfckpt_dtype_size(tensor->dtype))
    return "a dtype that has no values or is unknown; --exclude it";
  if (!tensor->complete && !format->holds_slices)
    return "a tensor whose slices leave holes or overlap; merge in the missing parts, or --exclude "
           "it";
  if (layout && format->refuses_in_layout) return format->refuses_in_layout(layout, tensor);
  return format->refuses ? format->refuses(source, tensor) : NULL;
}

tfckpt_status tfckpt_target_admit(const tfckpt_target *target, tfckpt_source *source,
                                  tfckpt_error *err) {
  if (source->damage.count)
    return tfckpt_fail(err, TFCKPT_CORRUPT, "%s; --skip-damaged writes what is left",
                       source->damage.items[0]);
  if (source->unjoined)
    return tfckpt_fail(err, TFCKPT_INCOMPLETE,
                       "%s is only one part of a job; merge joins it with the others",
                       source->unjoined);
  const char *first = NULL;
  tfckpt_name_list names = {0};
  for (size_t i = 0; i < source->entries.count; i++) {
    const tfckpt_tensor *tensor = &source->entries.items[i].tensor;
    const char *reason = refusal(target, source, tensor);
    if (!first) first = reason;
    if (reason && reason == first) tfckpt_name_list_add(&names, tfckpt_name_of(tensor));
  }
  if (!first) return TFCKPT_OK;
  return tfckpt_fail(err, TFCKPT_UNSUPPORTED, "cannot write %s: %s cannot hold %s",
                     tfckpt_name_list_text(&names), tfckpt_format_name(target->format->format),
                     first);
}

tfckpt_status tfckpt_target_adapt(const tfckpt_target *target, tfckpt_source *source,
                                  tfckpt_source **out, tfckpt_error *err) {
  tfckpt_source *held;
  if (target->format->holds_tables)
    TFCKPT_TRY(tfckpt_view_tables(source, &target->run, &held, err));
  else
    TFCKPT_TRY(tfckpt_view_keys_and_values(source, &held, err));
  return tfckpt_source_hand_over(held, tfckpt_target_admit(target, held, err), out);
}

tfckpt_status tfckpt_target_fill(tfckpt_target *target, tfckpt_source *source,
                                 tfckpt_status (*write)(tfckpt_sink *sink, tfckpt_error *err),
                                 tfckpt_error *err) {
  tfckpt_pass pass;
  if (source->read_limit)
    TFCKPT_TRY(tfckpt_check_read_limit(source, tfckpt_weigh_source(source), err));
  tfckpt_pass_begin(&pass, &target->run);
  target->sink.source = source;
  target->sink.pass = &pass;
  tfckpt_status st =
      tfckpt_pass_end(&pass, (write ? write : target->format->write)(&target->sink, err), err);
  target->sink.source = NULL;
  target->sink.pass = NULL;
  return st;
}

static tfckpt_status write_to(tfckpt_target *target, tfckpt_source *source, tfckpt_error *err) {
  tfckpt_source *held;
  TFCKPT_TRY(tfckpt_target_adapt(target, source, &held, err));
  tfckpt_status st = tfckpt_target_claim(target, held, err);
  if (!st && source->caveat) tfckpt_note(&target->run, "%s", source->caveat);
  if (!st && !target->sink.options.dry_run) st = tfckpt_target_fill(target, held, NULL, err);
  if (!st && !target->sink.options.dry_run) tfckpt_source_report(source, &target->run);
  tfckpt_close(held);
  return st;
}

tfckpt_status tfckpt_write(tfckpt_source *source, const char *path,
                           const tfckpt_write_options *options, tfckpt_error *err) {
  if (options && options->part) return tfckpt_write_part(source, path ? path : "", options, err);
  tfckpt_target target;
  tfckpt_status st = tfckpt_target_open(&target, path ? path : "", options, err);
  if (!st) st = write_to(&target, source, err);
  if (!st && !target.sink.options.dry_run) st = tfckpt_target_commit(&target, err);
  tfckpt_target_close(&target);
  return st;
}

tfckpt_status tfckpt_write_memory(tfckpt_source *source, const tfckpt_write_options *options,
                                  void **data, size_t *size, tfckpt_error *err) {
  tfckpt_target target;
  tfckpt_status st = tfckpt_target_open(&target, NULL, options, err);
  if (!st) st = write_to(&target, source, err);
  *data = st ? NULL : target.sink.memory.memory;
  *size = st ? 0 : target.sink.memory.size;
  if (!st) target.sink.memory.memory = NULL;
  tfckpt_target_close(&target);
  return st;
}
