/* Tensors of a view in another dtype. */
#include "views/cast.h"

#include "tensor/cast.h"

enum { ZEROED, SATURATED, LOSS_KINDS };

typedef struct casting {
  bool saturate;
  _Atomic uint64_t lost[LOSS_KINDS];
} casting;

static tfckpt_status map_cast(const tfckpt_derivation *from, const void *input,
                              const tfckpt_request *request, tfckpt_lane *lane, tfckpt_error *err) {
  casting *cast = from->state;
  tfckpt_dtype dtype = request->tensor->dtype;
  tfckpt_cast_losses losses = {0};
  tfckpt_cast(from->input->dtype, input, dtype, request->data, request->elements, cast->saturate,
              &losses);
  if (losses.overflows && !cast->saturate)
    return tfckpt_fail(err, TFCKPT_INVALID_ARGUMENT,
                       "%s: tensor '%s' has values that overflow %s; --saturate clamps them",
                       from->source->path, from->input->name, tfckpt_dtype_name(dtype));
  if (lane->pass->measuring) return TFCKPT_OK;
  if (losses.zeroed) cast->lost[ZEROED] += losses.zeroed;
  if (losses.overflows) cast->lost[SATURATED] += losses.overflows;
  return TFCKPT_OK;
}

static void report_losses(tfckpt_source *view, const tfckpt_run *run) {
  static const char *const FATES[LOSS_KINDS] = {"became zero", "saturated"};
  for (size_t kind = 0; kind < LOSS_KINDS; kind++) {
    tfckpt_name_list names = {0};
    uint64_t total = 0;
    for (size_t i = 0; i < view->entries.count; i++) {
      const tfckpt_tensor *tensor = tfckpt_tensor_at(view, i);
      casting *cast = tfckpt_derivation_of(tensor)->state;
      uint64_t lost = atomic_exchange(&cast->lost[kind], 0);
      if (lost) tfckpt_name_list_add(&names, tfckpt_name_of(tensor));
      total += lost;
    }
    if (total)
      tfckpt_note(run, "%" PRIu64 " value%s %s in the cast of %s", total, tfckpt_plural(total),
                  FATES[kind], tfckpt_name_list_text(&names));
  }
}

tfckpt_status tfckpt_view_cast(tfckpt_source *view, tfckpt_entry *entry, tfckpt_dtype dtype,
                               bool saturate, tfckpt_error *err) {
  tfckpt_derivation *from = entry->origin;
  casting *cast = from->state = TFCKPT_NEW(&view->arena, casting, 1);
  if (!cast) return tfckpt_no_memory(err);
  cast->saturate = saturate;
  from->map = map_cast;
  entry->tensor.dtype = dtype;
  view->report = report_losses;
  return TFCKPT_OK;
}
