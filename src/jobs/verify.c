/* Reading everything, to list all that is wrong. */
#include "formats/tf_v2/tf_v2.h"
#include "jobs/lineage/pieces.h"
#include "jobs/share.h"

typedef struct verification {
  tfckpt_verdict verdict; /* first, so that the two free as one */
  TFCKPT_VECTOR(tfckpt_damage) damage;
  tfckpt_arena arena;
} verification;

typedef struct checking {
  verification *result;
  tfckpt_source *source;
  const tfckpt_part *part;
  const tfckpt_run *run;
  TFCKPT_VECTOR(tfckpt_region) regions;
  bool *failed;           /* for each region */
  bool *tangled;          /* for each tensor: its slices overlap, so none can be read */
  tfckpt_buffer findings; /* for the other processes */
  pthread_mutex_t lock;
} checking;

/* Fields of the findings. Those of a manifest's tallies lie among them. */
enum { FOUND_BYTES = 10, FOUND_DAMAGE, TENSOR = 1, SLICE, CODE, MESSAGE };

static tfckpt_status record(verification *result, tfckpt_damage damage, tfckpt_bytes message,
                            tfckpt_error *err) {
  damage.message = tfckpt_arena_string(&result->arena, message);
  return damage.message && TFCKPT_PUSH(&result->damage, damage) ? TFCKPT_OK : tfckpt_no_memory(err);
}

static tfckpt_status record_failure(checking *job, const tfckpt_tensor *tensor,
                                    const tfckpt_extent *slice, const tfckpt_error *cause,
                                    tfckpt_error *err) {
  tfckpt_damage damage = {tensor, tensor && tensor->sliced ? slice : NULL, cause->code, NULL};
  return record(job->result, damage, tfckpt_text(cause->message), err);
}

static tfckpt_status record_region(void *context, size_t index, const tfckpt_error *cause,
                                   tfckpt_error *err) {
  checking *job = context;
  const tfckpt_region *region = &job->regions.items[index];
  pthread_mutex_lock(&job->lock);
  tfckpt_status st = job->failed[index]
                         ? TFCKPT_OK
                         : record_failure(job, region->tensor, region->slice, cause, err);
  job->failed[index] = true;
  pthread_mutex_unlock(&job->lock);
  return st;
}

/* What the catalogue alone shows. Every process finds it, and the first reports it. */
static tfckpt_status check_catalogue(checking *job, tfckpt_error *err) {
  tfckpt_source *source = job->source;
  bool reports = job->part->index == 0;
  tfckpt_hits hits = {0};
  tfckpt_pieces pieces;
  tfckpt_status st = tfckpt_pieces_join(&pieces, source, err);
  for (size_t i = 0; !st && reports && i < source->damage.count; i++)
    st = record(job->result, (tfckpt_damage){.code = TFCKPT_CORRUPT},
                tfckpt_text(source->damage.items[i]), err);
  for (size_t i = 0; !st && i < source->entries.count; i++) {
    const tfckpt_tensor *tensor = &source->entries.items[i].tensor;
    const tfckpt_tensor *whole = tfckpt_pieces_whole(&pieces, i);
    if (whole && whole->complete) continue; /* the other pieces fill its holes */
    tfckpt_error cause;
    if (!tfckpt_source_cover(source, tensor, NULL, &hits, &cause)) continue;
    job->tangled[i] = cause.code != TFCKPT_INCOMPLETE;
    if (cause.code == TFCKPT_NO_MEMORY)
      st = tfckpt_no_memory(err);
    else if (reports)
      st = record_failure(job, tensor, NULL, &cause, err);
  }
  free(hits.items);
  tfckpt_close(pieces.joined);
  return st;
}

static bool any_tensor(const tfckpt_tensor *tensor) {
  return tensor->rank;
}

static tfckpt_status plan(checking *job, tfckpt_error *err) {
  if (!(job->tangled = calloc(job->source->entries.count + 1, sizeof(bool))))
    return tfckpt_no_memory(err);
  TFCKPT_TRY(check_catalogue(job, err));
  tfckpt_units units = {0};
  tfckpt_status st =
      tfckpt_share_list(job->source, job->part, job->part->gather ? any_tensor : NULL,
                        &job->result->arena, &units, err);
  if (!st && !(TFCKPT_RESERVE(&job->regions, units.count) &&
               (job->failed = calloc(units.count + 1, sizeof(bool)))))
    st = tfckpt_no_memory(err);
  for (size_t i = 0; !st && i < units.count; i++) {
    const tfckpt_unit *unit = &units.items[i];
    if (job->tangled[tfckpt_index_of(job->source, unit->tensor)]) continue;
    job->regions.items[job->regions.count++] =
        (tfckpt_region){.tensor = unit->tensor, .slice = unit->slice.extents};
    bool is_text = tfckpt_dtype_is_bytes(unit->tensor->dtype);
    job->result->verdict.bytes +=
        is_text ? unit->tensor->bytes / unit->tensor->slice_count : unit->size;
  }
  free(units.items);
  return st;
}

static bool is_fatal(tfckpt_status status) {
  return status == TFCKPT_NO_MEMORY || status == TFCKPT_CANCELLED;
}

/* A check that fails late may cover slices that seemed fine, as a V1 block does. The source
 * remembers its verdicts, so reading one element of each slice finds them all. */
static tfckpt_status find_hidden_damage(checking *job, tfckpt_error *err) {
  tfckpt_run quiet = {.threads = job->run ? job->run->threads : 0};
  for (size_t i = 0; i < job->regions.count; i++) {
    const tfckpt_tensor *tensor = job->regions.items[i].tensor;
    tfckpt_extent first[TFCKPT_MAX_RANK];
    if (job->failed[i] ||
        !tfckpt_box_of(tensor->rank, tensor->shape, job->regions.items[i].slice, first))
      continue;
    for (size_t axis = 0; axis < tensor->rank; axis++) first[axis].length = 1;
    tfckpt_array array = {.tensor = tensor, .slice = first};
    tfckpt_error cause;
    tfckpt_status st =
        tfckpt_load(job->source, &array, 1, &(tfckpt_load_options){.run = &quiet}, &cause);
    tfckpt_memory_release(array.memory);
    if (st)
      TFCKPT_TRY(is_fatal(st) ? tfckpt_error_copy(err, &cause)
                              : record_region(job, i, &cause, err));
  }
  return TFCKPT_OK;
}

static tfckpt_status check(checking *job, tfckpt_error *err) {
  tfckpt_sweep sweep = {.source = job->source,
                        .regions = job->regions.items,
                        .count = job->regions.count,
                        .salvage = record_region,
                        .context = job,
                        .lend_unaligned = true,
                        .divisible = true};
  size_t known = job->result->damage.count;
  tfckpt_pass pass;
  tfckpt_error cause;
  tfckpt_pass_begin(&pass, job->run);
  pass.sharing = job->part->gather && tfckpt_source_reads_once(job->source);
  tfckpt_status st = tfckpt_sweep_run(&sweep, &pass, &cause);
  tfckpt_manifest_put_tallies(&job->findings, job->source, &pass);
  st = tfckpt_pass_end(&pass, st, &cause);
  if (is_fatal(st)) return tfckpt_error_copy(err, &cause);
  if (st || job->result->damage.count > known) TFCKPT_TRY(find_hidden_damage(job, err));
  /* Whatever went wrong, it must not go unreported. */
  return st && job->result->damage.count == known ? record_failure(job, NULL, NULL, &cause, err)
                                                  : TFCKPT_OK;
}

static void put_findings(checking *job) {
  tfckpt_buffer *out = &job->findings;
  tfckpt_put_number(out, FOUND_BYTES, job->result->verdict.bytes);
  for (size_t i = 0; i < job->result->damage.count; i++) {
    const tfckpt_damage *damage = &job->result->damage.items[i];
    size_t message = tfckpt_message_begin(out, FOUND_DAMAGE);
    if (damage->tensor)
      tfckpt_put_number(out, TENSOR, tfckpt_index_of(job->source, damage->tensor));
    if (damage->tensor && damage->slice)
      tfckpt_put_bytes(out, SLICE,
                       tfckpt_span(damage->slice, damage->tensor->rank * sizeof(tfckpt_extent)));
    tfckpt_put_number(out, CODE, damage->code);
    tfckpt_put_bytes(out, MESSAGE, tfckpt_text(damage->message));
    tfckpt_message_end(out, message);
  }
}

static tfckpt_status take_damage(checking *job, tfckpt_bytes found, tfckpt_error *err) {
  tfckpt_wire wire = tfckpt_wire_of(found);
  tfckpt_damage damage = {0};
  for (tfckpt_field field; tfckpt_wire_next(&wire, &field);) {
    switch (field.tag) {
      case TFCKPT_TAG(TENSOR, VARINT):
        damage.tensor = tfckpt_tensor_at(job->source, field.value);
        break;
      case TFCKPT_TAG(SLICE, BYTES):
        damage.slice =
            tfckpt_arena_copy(&job->result->arena, field.bytes.data, field.bytes.size, 1);
        break;
      case TFCKPT_TAG(CODE, VARINT): damage.code = (tfckpt_status)field.value; break;
      default: TFCKPT_TRY(record(job->result, damage, field.bytes, err));
    }
  }
  return TFCKPT_OK;
}

static tfckpt_status record_shared(void *context, tfckpt_bytes name, const tfckpt_error *cause,
                                   tfckpt_error *err) {
  checking *job = context;
  return record_failure(job, tfckpt_lookup(job->source, name), NULL, cause, err);
}

/* Replaces this process's findings with those of all. */
static tfckpt_status pool(checking *job, tfckpt_status st, tfckpt_error *err) {
  verification *result = job->result;
  tfckpt_bytes *all;
  put_findings(job);
  if (!st) st = tfckpt_buffer_check(&job->findings, err);
  TFCKPT_TRY(tfckpt_part_exchange(job->part, st, tfckpt_buffer_bytes(&job->findings),
                                  &result->arena, &all, err));
  result->verdict.bytes = result->damage.count = 0;
  for (uint32_t i = 0; i < job->part->count; i++) {
    tfckpt_wire wire = tfckpt_wire_of(all[i]);
    for (tfckpt_field field; tfckpt_wire_next(&wire, &field);) {
      if (field.tag == TFCKPT_TAG(FOUND_BYTES, VARINT)) result->verdict.bytes += field.value;
      if (field.tag == TFCKPT_TAG(FOUND_DAMAGE, BYTES))
        TFCKPT_TRY(take_damage(job, field.bytes, err));
    }
  }
  return tfckpt_manifests_check(all, job->part->count, record_shared, job, err);
}

static int compare_damage(const void *a, const void *b) {
  const tfckpt_damage *first = a, *second = b;
  int order = TFCKPT_COMPARE((uintptr_t)first->tensor, (uintptr_t)second->tensor);
  if (!order) order = TFCKPT_COMPARE(first->slice != NULL, second->slice != NULL);
  for (size_t i = 0; !order && first->slice && i < first->tensor->rank; i++)
    order = TFCKPT_COMPARE(first->slice[i].start, second->slice[i].start);
  return order ? order : strcmp(first->message, second->message);
}

/* Processes that shared a slice may each have found the same fault in it. */
static void conclude(const checking *job) {
  verification *result = job->result;
  tfckpt_damage *damage = result->damage.items;
  size_t kept = 0;
  tfckpt_sort(damage, result->damage.count, sizeof *damage, compare_damage);
  for (size_t i = 0; i < result->damage.count; i++)
    if (!kept || compare_damage(&damage[kept - 1], &damage[i])) damage[kept++] = damage[i];
  result->verdict = (tfckpt_verdict){damage, kept, result->verdict.bytes, job->source->checksummed};
  if (job->source->format == TFCKPT_FORMAT_TF_V2)
    tfckpt_tf_v2_note_unassembled(job->source, job->run);
}

tfckpt_status tfckpt_verify_part(tfckpt_source *source, const tfckpt_part *part,
                                 const tfckpt_run *run, tfckpt_verdict **out, tfckpt_error *err) {
  static const tfckpt_part ALL = {.count = 1};
  checking job = {
      .source = source, .part = part ? part : &ALL, .run = run, .lock = PTHREAD_MUTEX_INITIALIZER};
  TFCKPT_TRY(tfckpt_part_check(job.part, err));
  if (!(job.result = calloc(1, sizeof(verification)))) return tfckpt_no_memory(err);
  tfckpt_status st = plan(&job, err);
  if (!st) st = check(&job, err);
  if (job.part->gather) st = pool(&job, st, err);
  if (!st) conclude(&job);
  free(job.regions.items);
  free(job.failed);
  free(job.tangled);
  tfckpt_buffer_free(&job.findings);
  if (st) tfckpt_verdict_free(&job.result->verdict);
  *out = st ? NULL : &job.result->verdict;
  return st;
}

tfckpt_status tfckpt_verify(tfckpt_source *source, const tfckpt_run *run, tfckpt_verdict **out,
                            tfckpt_error *err) {
  return tfckpt_verify_part(source, NULL, run, out, err);
}

void tfckpt_verdict_free(tfckpt_verdict *verdict) {
  verification *result = (verification *)verdict;
  if (!result) return;
  free(result->damage.items);
  tfckpt_arena_free(&result->arena);
  free(result);
}
