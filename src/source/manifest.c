#include "source/manifest.h"

#include "source/check.h"

enum { VERSION = 1 };

void tfckpt_manifest_put(tfckpt_buffer *out, const tfckpt_manifest *manifest) {
  tfckpt_put_number(out, 1, VERSION);
  tfckpt_put_number(out, 2, manifest->index);
  tfckpt_put_number(out, 3, manifest->count);
  tfckpt_put_number(out, 4, manifest->job);
  tfckpt_put_number(out, 5, manifest->kind);
  tfckpt_put_number_unless_zero(out, 7, manifest->min_clients);
  tfckpt_put_number_unless_zero(out, 8, manifest->max_groups);
  tfckpt_put_number_unless_zero(out, 9, manifest->wide);
  tfckpt_put_number_unless_zero(out, 10, manifest->partial);
}

/* Collects the number fields of a message by their field numbers. */
static bool read_numbers(tfckpt_bytes message, uint64_t *numbers, size_t count) {
  tfckpt_wire wire = tfckpt_wire_of(message);
  for (tfckpt_field field; tfckpt_wire_next(&wire, &field);)
    if ((field.tag & 7) == TFCKPT_WIRE_VARINT && field.tag >> 3 < count)
      numbers[field.tag >> 3] = field.value;
  return !wire.malformed;
}

tfckpt_status tfckpt_manifest_parse(tfckpt_bytes message, tfckpt_manifest *out, tfckpt_error *err) {
  uint64_t fields[11] = {0};
  bool sound = read_numbers(message, fields, TFCKPT_COUNT(fields));
  if (sound && fields[1] > VERSION)
    return tfckpt_fail(err, TFCKPT_UNSUPPORTED,
                       "it is a part in format version %" PRIu64 ", from a later tfckpt",
                       fields[1]);
  if (!sound || fields[2] >= fields[3] || fields[3] > UINT32_MAX ||
      fields[5] > TFCKPT_PART_OF_AGGREGATE)
    return tfckpt_fail(err, TFCKPT_CORRUPT, "its record of which part it is is malformed");
  *out = (tfckpt_manifest){
      (uint32_t)fields[2], (uint32_t)fields[3], fields[4], (tfckpt_part_kind)fields[5],
      fields[7],           fields[8],           fields[9], fields[10]};
  return TFCKPT_OK;
}

/* Only if the reads of one plain piece are all that its check needs will the shares add up. */
static bool can_be_shared(const tfckpt_tally *tally) {
  const tfckpt_piece *piece = tally->first_visit.piece;
  uint64_t start = piece->offset - tally->check->offset;
  tfckpt_crc_share all = {
      tally->check->framing.cover + tfckpt_mix(start + piece->size) - tfckpt_mix(start), 0};
  return !piece->decoder && tally->check->verdict == TFCKPT_UNCHECKED &&
         tfckpt_crc_share_is_whole(all, tally->check->size);
}

void tfckpt_manifest_put_tallies(tfckpt_buffer *out, const tfckpt_source *source,
                                 tfckpt_pass *pass) {
  for (size_t i = 0; pass->sharing && i < pass->tallies.count; i++) {
    tfckpt_tally *tally = pass->tallies.items[i];
    const tfckpt_cursor *visit = &tally->first_visit;
    const tfckpt_check *check = tally->check;
    if (!(tally->handed_on = can_be_shared(tally))) continue;
    uint64_t place[] = {tfckpt_source_number(source, &visit->stored->source), visit->piece->shard,
                        check->offset};
    size_t message = tfckpt_message_begin(out, 6);
    tfckpt_put_number(out, 1, tfckpt_hash(tfckpt_span(place, sizeof place), 0));
    tfckpt_put_number(out, 2, check->size);
    tfckpt_put_number(out, 3, check->expected ^ check->framing.crc);
    tfckpt_put_number(out, 4, tally->share.crc ^ check->framing.crc);
    tfckpt_put_number(out, 5, tally->share.cover - check->framing.cover);
    tfckpt_put_number(out, 6, check->framing.cover);
    tfckpt_put_bytes(out, 7, tfckpt_text(visit->stored->shards.items[visit->piece->shard].path));
    tfckpt_put_bytes(out, 8, tfckpt_name_of(visit->tensor));
    tfckpt_message_end(out, message);
  }
}

typedef struct shared_check {
  uint64_t id, size, expected, framing_cover;
  tfckpt_crc_share share;
  tfckpt_bytes file, tensor;
} shared_check;

static shared_check parse_tally(tfckpt_bytes message) {
  uint64_t fields[7] = {0};
  read_numbers(message, fields, TFCKPT_COUNT(fields));
  shared_check tally = {
      fields[1], fields[2], fields[3], fields[6], {fields[5], (uint32_t)fields[4]},
      {"", 0},   {"", 0}};
  tfckpt_wire wire = tfckpt_wire_of(message);
  for (tfckpt_field field; tfckpt_wire_next(&wire, &field);) {
    if (field.tag == TFCKPT_TAG(7, BYTES)) tally.file = field.bytes;
    if (field.tag == TFCKPT_TAG(8, BYTES)) tally.tensor = field.bytes;
  }
  return tally;
}

static int compare_ids(const void *a, const void *b) {
  return TFCKPT_COMPARE(((const shared_check *)a)->id, ((const shared_check *)b)->id);
}

static tfckpt_status judge(const shared_check *tallies, size_t count, tfckpt_error *err) {
  tfckpt_crc_share sum = {tallies->framing_cover, 0};
  for (size_t i = 0; i < count; i++) tfckpt_crc_share_add(&sum, tallies[i].share);
  bool whole = tfckpt_crc_share_is_whole(sum, tallies->size);
  if (whole && sum.crc == tallies->expected) return TFCKPT_OK;
  return tfckpt_fail(err, TFCKPT_CORRUPT, "%.*s: tensor '%.*s': %s",
                     TFCKPT_BYTES_ARGS(tallies->file), TFCKPT_BYTES_ARGS(tallies->tensor),
                     whole ? "its checksum does not match: the file is damaged"
                           : "the parts have not checked all of it");
}

tfckpt_status tfckpt_manifests_check(const tfckpt_bytes *messages, size_t count,
                                     tfckpt_on_failed_check on_failure, void *context,
                                     tfckpt_error *err) {
  TFCKPT_VECTOR(shared_check) tallies = {0};
  tfckpt_status st = TFCKPT_OK;
  for (size_t i = 0; i < count; i++) {
    tfckpt_wire wire = tfckpt_wire_of(messages[i]);
    for (tfckpt_field field; !st && tfckpt_wire_next(&wire, &field);)
      if (field.tag == TFCKPT_TAG(6, BYTES) && !TFCKPT_PUSH(&tallies, parse_tally(field.bytes)))
        st = tfckpt_no_memory(err);
  }
  tfckpt_sort(tallies.items, tallies.count, sizeof(shared_check), compare_ids);
  for (size_t first = 0, end = 1; !st && first < tallies.count; first = end++) {
    while (end < tallies.count && tallies.items[end].id == tallies.items[first].id) end++;
    tfckpt_error cause;
    if (judge(tallies.items + first, end - first, &cause))
      st = on_failure ? on_failure(context, tallies.items[first].tensor, &cause, err)
                      : tfckpt_error_copy(err, &cause);
  }
  free(tallies.items);
  return st;
}

/* Puts each part's manifest at its index. */
static tfckpt_status place_parts(tfckpt_source *const *sources, size_t count,
                                 const tfckpt_manifest *job, const char *first_path,
                                 tfckpt_bytes *messages, tfckpt_error *err) {
  for (size_t i = 0; i < count; i++) {
    tfckpt_manifest own = {0};
    tfckpt_status st = sources[i]->manifest.size
                           ? tfckpt_manifest_parse(sources[i]->manifest, &own, err)
                           : TFCKPT_OK;
    if (st) return tfckpt_context(err, st, "%s", sources[i]->path);
    if (own.count != job->count || own.job != job->job || own.kind != job->kind)
      return tfckpt_fail(
          err, TFCKPT_INVALID_ARGUMENT,
          "%s and %s are not parts of one job: their sources, options or part counts differ",
          first_path, sources[i]->path);
    if (own.index <= count && messages[own.index].size)
      return tfckpt_fail(err, TFCKPT_INVALID_ARGUMENT, "%s: part %" PRIu32 " is given twice",
                         sources[i]->path, own.index);
    if (own.index <= count) messages[own.index] = sources[i]->manifest;
  }
  size_t missing = 0;
  while (messages[missing].size) missing++;
  if (count == job->count && missing == count) return TFCKPT_OK;
  return tfckpt_fail(err, TFCKPT_INCOMPLETE,
                     "the set is incomplete: it has %zu of %" PRIu32
                     " parts, and part %zu is missing",
                     count, job->count, missing);
}

tfckpt_status tfckpt_parts_check(tfckpt_source *const *sources, size_t count, tfckpt_manifest *out,
                                 tfckpt_error *err) {
  size_t first = 0;
  *out = (tfckpt_manifest){0};
  while (first < count && !sources[first]->manifest.size) first++;
  if (first == count) return TFCKPT_OK;
  tfckpt_status st = tfckpt_manifest_parse(sources[first]->manifest, out, err);
  if (st) return tfckpt_context(err, st, "%s", sources[first]->path);
  tfckpt_bytes *messages = calloc(count + 1, sizeof *messages);
  st = messages ? place_parts(sources, count, out, sources[first]->path, messages, err)
                : tfckpt_no_memory(err);
  if (!st && (st = tfckpt_manifests_check(messages, count, NULL, NULL, err)) == TFCKPT_CORRUPT)
    tfckpt_error_append(err, "; delete the parts, which were made from it");
  free(messages);
  return st;
}
