#include "jobs/salvage.h"

#include "jobs/graph_tensor.h"
#include "source/view.h"
#include "tfckpt/read.h"
#include "views/keyed.h"
#include "views/select.h"

/* The entries of a verdict that are about one tensor. */
typedef struct faults {
  const tfckpt_damage *items;
  size_t count;
} faults;

typedef struct examined {
  tfckpt_source *source;
  tfckpt_verdict *verdict;
  faults *faults; /* for each tensor */
} examined;

typedef struct rescue {
  examined own;
  examined spare; /* only the tensors that may be needed; no source if there is no spare */
  tfckpt_source *view;
  bool skip;
  const tfckpt_run *run;
  size_t replaced, lost;
} rescue;

/* A tensor that keeps its intact slices, and takes the rest from a donor. */
typedef struct patchwork {
  tfckpt_source *spare;
  const tfckpt_tensor *donor;
  bool *damaged; /* for each stored slice */
} patchwork;

static faults faults_of(const examined *side, const tfckpt_tensor *tensor) {
  return tensor ? side->faults[tfckpt_index_of(side->source, tensor)] : (faults){0};
}

/* A hash table is no use without both its halves. */
static const tfckpt_damage *first_fault(const examined *side, const tfckpt_tensor *tensor) {
  const tfckpt_damage *own = faults_of(side, tensor).items;
  return own ? own : faults_of(side, tfckpt_keyed_partner(side->source, tensor)).items;
}

/* A fault's message without the tensor's name, which a note gives itself. */
static tfckpt_error reason_of(const tfckpt_damage *fault, const tfckpt_tensor *tensor) {
  tfckpt_error naming, reason;
  tfckpt_error_set(&naming, fault->code, "tensor '%s': ", tensor->name);
  const char *at = strstr(fault->message, naming.message);
  tfckpt_error_set(&reason, fault->code, "%.*s%s", at ? (int)(at - fault->message) : 0,
                   fault->message, at ? at + strlen(naming.message) : fault->message);
  return reason;
}

static tfckpt_status examine(examined *side, const tfckpt_run *run, tfckpt_error *err) {
  tfckpt_run quiet = run ? *run : (tfckpt_run){0};
  quiet.note = NULL;
  TFCKPT_TRY(tfckpt_verify(side->source, &quiet, &side->verdict, err));
  if (!(side->faults = calloc(side->source->entries.count + 1, sizeof(faults))))
    return tfckpt_no_memory(err);
  for (size_t i = 0; i < side->verdict->damage_count; i++) {
    const tfckpt_damage *damage = &side->verdict->damage[i];
    if (!damage->tensor) continue;
    faults *known = &side->faults[tfckpt_index_of(side->source, damage->tensor)];
    if (!known->count++) known->items = damage;
  }
  return TFCKPT_OK;
}

static tfckpt_status examine_spare(rescue *job, tfckpt_source *spare, tfckpt_error *err) {
  bool *needed = calloc(spare->entries.count + 1, sizeof *needed);
  if (!needed) return tfckpt_no_memory(err);
  for (size_t i = 0; i < spare->entries.count; i++) {
    const tfckpt_tensor *offered = tfckpt_tensor_at(spare, i);
    const tfckpt_tensor *own = tfckpt_lookup(job->own.source, tfckpt_name_of(offered));
    if (own ? !first_fault(&job->own, own) : !job->own.source->damage.count) continue;
    const tfckpt_tensor *partner = tfckpt_keyed_partner(spare, offered);
    needed[i] = needed[tfckpt_index_of(spare, partner ? partner : offered)] = true;
  }
  tfckpt_status st = tfckpt_view_of_kept(spare, needed, &job->spare.source, err);
  free(needed);
  if (!st) st = examine(&job->spare, job->run, err);
  return st ? st : tfckpt_view_add_input(job->view, job->spare.source, err);
}

/* ---- Taking from the spare ---- */

static tfckpt_status read_patchwork(const tfckpt_derivation *from, const tfckpt_request *request,
                                    tfckpt_lane *lane, tfckpt_error *err) {
  const patchwork *patch = from->state;
  const tfckpt_tensor *own = from->input;
  tfckpt_extent part[TFCKPT_MAX_RANK];
  tfckpt_hits hits = {0};
  tfckpt_status st = tfckpt_source_cover(from->source, own, request->box, &hits, err);
  bool has_hole = st == TFCKPT_INCOMPLETE;
  if (has_hole)
    st = tfckpt_view_read_part(patch->spare, patch->donor, request->box, request, lane, err);
  for (size_t i = 0; !st && i < hits.count; i++) {
    uint32_t slice = hits.items[i];
    if (!tfckpt_slice_intersect(own->rank, own->slices[slice].extents, request->box, part))
      continue;
    if (!patch->damaged[slice])
      st = tfckpt_view_read_part(from->source, own, part, request, lane, err);
    else if (!has_hole)
      st = tfckpt_view_read_part(patch->spare, patch->donor, part, request, lane, err);
  }
  free(hits.items);
  return st;
}

/* Sets `(*marks)[i]` for each stored slice of `own` that one of the faults touches. */
static tfckpt_status mark_slices(const rescue *job, const tfckpt_tensor *own, faults found,
                                 bool **marks, tfckpt_error *err) {
  if (!(*marks = TFCKPT_NEW(&job->view->arena, bool, own->slice_count)))
    return tfckpt_no_memory(err);
  tfckpt_hits hits = {0};
  tfckpt_status st = TFCKPT_OK;
  for (size_t i = 0; !st && i < found.count; i++) {
    tfckpt_extent box[TFCKPT_MAX_RANK];
    if (!found.items[i].slice && found.items[i].code == TFCKPT_INCOMPLETE) continue;
    if (!tfckpt_box_of(own->rank, own->shape, found.items[i].slice, box)) continue;
    st = tfckpt_source_cover(job->own.source, own, box, &hits, err);
    if (st == TFCKPT_INCOMPLETE) st = TFCKPT_OK;
    for (size_t j = 0; !st && j < hits.count; j++) (*marks)[hits.items[j]] = true;
  }
  free(hits.items);
  return st;
}

/* Gives a new entry the donor's slices, in shards that the view has. */
static tfckpt_status take_slices(const rescue *job, tfckpt_entry *entry, const tfckpt_tensor *donor,
                                 tfckpt_error *err) {
  tfckpt_stored_slice *slices =
      tfckpt_arena_copy(&job->view->arena, donor->slices, donor->slice_count, sizeof *slices);
  if (!slices) return tfckpt_no_memory(err);
  for (size_t i = 0; i < donor->slice_count; i++) slices[i].shard %= job->view->shard_count;
  entry->tensor.slices = slices;
  entry->tensor.slice_count = donor->slice_count;
  return TFCKPT_OK;
}

static tfckpt_status add_whole(rescue *job, const tfckpt_tensor *own, const tfckpt_tensor *donor,
                               const char *cause, tfckpt_error *err) {
  tfckpt_entry *entry;
  TFCKPT_TRY(tfckpt_view_add(job->view, job->spare.source, donor, &entry, err));
  bool was_whole = own && !own->sliced;
  TFCKPT_TRY(take_slices(job, entry, was_whole ? own : donor, err));
  if (was_whole) TFCKPT_TRY(tfckpt_view_make_whole(job->view, entry, err));
  job->replaced++;
  tfckpt_note(job->run, "replaced '%s' from %s: %s", donor->name, job->spare.source->path, cause);
  return TFCKPT_OK;
}

/* `*added` stays false if the donor is damaged where it is needed. */
static tfckpt_status add_patchwork(rescue *job, const tfckpt_tensor *own,
                                   const tfckpt_tensor *donor, bool *added, tfckpt_error *err) {
  faults found = faults_of(&job->own, own), donor_faults = faults_of(&job->spare, donor);
  if (!donor->complete || (donor_faults.count && !own->complete)) return TFCKPT_OK;
  patchwork patch = {job->spare.source, donor, NULL};
  bool *damaged_in_donor;
  TFCKPT_TRY(mark_slices(job, own, found, &patch.damaged, err));
  TFCKPT_TRY(mark_slices(job, own, donor_faults, &damaged_in_donor, err));
  for (size_t i = 0; i < own->slice_count; i++)
    if (patch.damaged[i] && damaged_in_donor[i]) return TFCKPT_OK;

  tfckpt_entry *entry;
  TFCKPT_TRY(tfckpt_view_add(job->view, job->own.source, own, &entry, err));
  tfckpt_derivation *from = entry->origin;
  from->compute = read_patchwork;
  from->same_box = true;
  if (!(from->state = tfckpt_arena_copy(&job->view->arena, &patch, 1, sizeof patch)))
    return tfckpt_no_memory(err);
  if (!own->complete) TFCKPT_TRY(take_slices(job, entry, donor, err));
  for (size_t i = 0; i < found.count; i++) {
    const tfckpt_extent *slice = found.items[i].slice;
    tfckpt_note(job->run, "replaced %s%s of '%s' from %s: %s", slice ? "slice " : "what is missing",
                slice ? TFCKPT_SLICE_TEXT(own->rank, slice) : "", own->name, patch.spare->path,
                reason_of(&found.items[i], own).message);
  }
  job->replaced++;
  *added = true;
  return TFCKPT_OK;
}

/* A table grows as it is trained, so its number of rows need not agree. */
static bool fits(const tfckpt_tensor *own, const tfckpt_tensor *donor, bool keyed) {
  size_t first = keyed ? 1 : 0;
  return donor && donor->dtype == own->dtype && donor->rank == own->rank &&
         !donor->ids == !own->ids &&
         tfckpt_shape_equal(own->rank - first, own->shape + first, own->rank - first,
                            donor->shape + first);
}

/* Rows of a table lie in no set order, and overlapping slices cannot be told apart. */
static bool can_patch(const rescue *job, const tfckpt_tensor *own, bool keyed) {
  faults found = faults_of(&job->own, own);
  for (size_t i = 0; i < found.count; i++)
    if (!found.items[i].slice && found.items[i].code != TFCKPT_INCOMPLETE) return false;
  return own->sliced && !keyed;
}

/* Under a graph of other keys, TensorFlow would silently restore nothing. Keras 3 changes its keys
 * at the first step of training. */
static tfckpt_status is_foreign_graph(const rescue *job, const tfckpt_tensor *donor, bool *foreign,
                                      tfckpt_error *err) {
  const tfckpt_source *own = job->own.source;
  bool suits = true;
  if (donor == tfckpt_graph_tensor_of(job->spare.source) && !first_fault(&job->spare, donor))
    TFCKPT_TRY(
        tfckpt_graph_tensor_fits(job->spare.source, donor, own, !own->damage.count, &suits, err));
  *foreign = !suits;
  return TFCKPT_OK;
}

/* Sets `*obstacle` to why the spare is no help, or to NULL once the tensor is added. */
static tfckpt_status replace(rescue *job, const tfckpt_tensor *own, const char **obstacle,
                             tfckpt_error *err) {
  const tfckpt_source *spare = job->spare.source;
  const tfckpt_tensor *donor = tfckpt_lookup(spare, tfckpt_name_of(own));
  const tfckpt_tensor *partner = tfckpt_keyed_partner(job->own.source, own);
  bool keyed = partner || own->ids, added = false;
  *obstacle = donor ? "has it with another dtype or shape" : "does not have it";
  if (!fits(own, donor, keyed)) return TFCKPT_OK;
  if (partner && !fits(partner, tfckpt_keyed_partner(spare, donor), keyed)) return TFCKPT_OK;
  bool foreign;
  TFCKPT_TRY(is_foreign_graph(job, donor, &foreign, err));
  *obstacle = foreign ? "has one for other keys" : "has it damaged too";
  if (foreign) return TFCKPT_OK;
  if (can_patch(job, own, keyed))
    TFCKPT_TRY(add_patchwork(job, own, donor, &added, err));
  else if ((added = !first_fault(&job->spare, donor)))
    TFCKPT_TRY(
        add_whole(job, own, donor, reason_of(first_fault(&job->own, own), own).message, err));
  if (added) *obstacle = NULL;
  return TFCKPT_OK;
}

/* ---- The fate of each tensor ---- */

static tfckpt_status give_up(rescue *job, const tfckpt_tensor *tensor, const tfckpt_damage *fault,
                             const char *obstacle, tfckpt_error *err) {
  tfckpt_error why = reason_of(fault, tensor);
  if (obstacle) tfckpt_error_append(&why, "; %s %s", job->spare.source->path, obstacle);
  if (!job->skip) {
    tfckpt_error_prefix(&why, "cannot replace '%s'", tensor->name);
    tfckpt_error_append(
        &why, "; --skip-damaged %s",
        strcmp(tensor->name, TFCKPT_OBJECT_GRAPH_KEY) != 0 ? "leaves it out" : "rebuilds it");
    return tfckpt_error_copy(err, &why);
  }
  if (!obstacle && fault->slice && faults_of(&job->own, tensor).count < tensor->slice_count)
    tfckpt_error_append(&why, "; --fill-from would keep its intact slices");
  job->lost++;
  tfckpt_note(job->run, "lost '%s': %s", tensor->name, why.message);
  return TFCKPT_OK;
}

/* If half of a hash table was lost with the catalogue, both come from the spare. */
static bool lost_its_partner(const rescue *job, const tfckpt_tensor *own) {
  const tfckpt_source *spare = job->spare.source;
  const tfckpt_tensor *donor = spare ? tfckpt_lookup(spare, tfckpt_name_of(own)) : NULL;
  const tfckpt_tensor *partner = donor ? tfckpt_keyed_partner(spare, donor) : NULL;
  return partner && !tfckpt_lookup(job->own.source, tfckpt_name_of(partner)) &&
         !first_fault(&job->spare, donor);
}

static tfckpt_status rescue_listed(rescue *job, const tfckpt_tensor *own, tfckpt_error *err) {
  if (lost_its_partner(job, own))
    return add_whole(job, NULL, tfckpt_lookup(job->spare.source, tfckpt_name_of(own)),
                     "the other half of its table is lost", err);
  const tfckpt_damage *fault = first_fault(&job->own, own);
  if (!fault) return tfckpt_view_add(job->view, job->own.source, own, NULL, err);
  const char *obstacle = NULL;
  if (job->spare.source) {
    TFCKPT_TRY(replace(job, own, &obstacle, err));
    if (!obstacle) return TFCKPT_OK;
  }
  return give_up(job, own, fault, obstacle, err);
}

/* Only the spare can say what a damaged part of the catalogue listed. */
static tfckpt_status rescue_unlisted(rescue *job, const tfckpt_tensor *donor, tfckpt_error *err) {
  if (!job->own.source->damage.count || tfckpt_lookup(job->own.source, tfckpt_name_of(donor)))
    return TFCKPT_OK;
  bool foreign;
  TFCKPT_TRY(is_foreign_graph(job, donor, &foreign, err));
  if (foreign) return TFCKPT_OK; /* it is rebuilt */
  const tfckpt_damage *fault = first_fault(&job->spare, donor);
  return fault ? give_up(job, donor, fault, NULL, err)
               : add_whole(job, NULL, donor, "the damaged catalogue does not list it", err);
}

/* ---- The object graph ----
 *
 * TensorFlow writes it last, so nearly every truncated TF2 checkpoint has lost it, and without one
 * TensorFlow silently restores nothing. The keys spell out enough of it. */

static bool lacks_graph(const rescue *job) {
  const tfckpt_bytes name = tfckpt_text(TFCKPT_OBJECT_GRAPH_KEY);
  for (size_t i = 0; i < job->view->entries.count; i++)
    if (tfckpt_bytes_equal(tfckpt_name_of(&job->view->entries.items[i].tensor), name)) return false;
  return job->own.source->damage.count || tfckpt_lookup(job->own.source, name);
}

static tfckpt_status rebuild_graph(const rescue *job, tfckpt_error *err) {
  tfckpt_object_graph graph = {0};
  tfckpt_status st = tfckpt_graph_from_keys(job->own.source, NULL, &graph, err);
  if (!st && graph.attributes.count && !(st = tfckpt_graph_tensor_add(job->view, &graph, err)))
    tfckpt_note(
        job->run,
        "rebuilt the object graph from the keys; it restores into the objects that they name");
  tfckpt_object_graph_free(&graph);
  return st;
}

/* ---- The whole ---- */

static tfckpt_status fill_view(rescue *job, tfckpt_error *err) {
  const tfckpt_source *source = job->own.source, *spare = job->spare.source;
  for (size_t i = 0; i < source->damage.count; i++)
    tfckpt_note(job->run, "%s", source->damage.items[i]);
  for (size_t i = 0; i < source->entries.count; i++)
    TFCKPT_TRY(rescue_listed(job, tfckpt_tensor_at(source, i), err));
  for (size_t i = 0; spare && i < spare->entries.count; i++)
    TFCKPT_TRY(rescue_unlisted(job, tfckpt_tensor_at(spare, i), err));

  size_t kept = job->view->entries.count;
  if (!kept && (job->lost || source->damage.count))
    return tfckpt_fail(err, TFCKPT_CORRUPT, "%s: no tensor is intact", source->path);
  if (lacks_graph(job)) TFCKPT_TRY(rebuild_graph(job, err));
  tfckpt_note(job->run, "%s: %zu intact, %zu replaced, %zu lost%s%s", source->path,
              kept - job->replaced, job->replaced, job->lost,
              source->damage.count && !spare ? ", besides any that can no longer be listed" : "",
              source->checksummed ? "" : "; without checksums, changed values go unnoticed");
  job->view->damage.count = 0;
  return tfckpt_source_finish(job->view, err);
}

tfckpt_status tfckpt_salvage(tfckpt_source *source, tfckpt_source *spare, bool skip,
                             const tfckpt_run *run, tfckpt_source **out, tfckpt_error *err) {
  rescue job = {.own.source = source, .skip = skip, .run = run};
  TFCKPT_TRY(tfckpt_view_new(source, &job.view, err));
  tfckpt_status st = examine(&job.own, run, err);
  if (!st && spare) st = examine_spare(&job, spare, err);
  if (!st) st = fill_view(&job, err);
  tfckpt_verdict_free(job.own.verdict);
  tfckpt_verdict_free(job.spare.verdict);
  free(job.own.faults);
  free(job.spare.faults);
  tfckpt_close(job.spare.source);
  return tfckpt_source_hand_over(job.view, st, out);
}
