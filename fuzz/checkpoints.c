/* The targets that open checkpoints. */
#include "codec/table_recover.h"
#include "fuzz.h"
#include "source/manifest.h"

static void walk_block(tfckpt_file *file, const tfckpt_block_handle *handle, uint64_t load_limit,
                       tfckpt_arena *arena) {
  tfckpt_block block;
  if (succeeds(tfckpt_block_open(&block, file, handle, load_limit, true, arena, ERR)) &&
      succeeds(tfckpt_block_verify(&block, handle, ERR)))
    while (tfckpt_block_next(&block)) {
      tfckpt_bytes value = tfckpt_block_value(&block);
      REQUIRE(value.size == block.value_size || block.scanner.status);
    }
  tfckpt_block_close(&block);
}

void fuzz_table(const fuzz_input *input) {
  tfckpt_store *store;
  tfckpt_file *file;
  if (!input->file_count) return;
  REQUIRE(!tfckpt_callback_store_new(&input->storage, &store, ERR));
  REQUIRE(!tfckpt_store_open(store, input->files->name, &file, ERR));
  if (input->in_memory) file->memory = (const uint8_t *)input->files->contents.data;
  tfckpt_arena arena = {0};
  tfckpt_table table;
  if (succeeds((input->open.salvage ? tfckpt_table_recover : tfckpt_table_open)(file, &arena,
                                                                                &table, ERR)))
    for (size_t i = 0; i < table.block_count; i++)
      walk_block(file, &table.blocks[i], input->choice, &arena);
  tfckpt_arena_free(&arena);
  tfckpt_file_close(file);
  tfckpt_store_close(store);
}

static bool open_input(const fuzz_input *input, tfckpt_source **out) {
  tfckpt_bytes first = input->files->contents;
  return succeeds(input->in_memory
                      ? tfckpt_open_memory(first.data, first.size, &input->open, out, ERR)
                      : tfckpt_open(input->text, &input->open, out, ERR));
}

static void exercise_salvaged(tfckpt_source *source, unsigned choice) {
  tfckpt_edits *edits;
  tfckpt_source *view;
  REQUIRE(!tfckpt_edits_new(&edits, ERR) && !tfckpt_edits_add(edits, "skip-damaged", NULL, ERR));
  if (succeeds(tfckpt_edit(source, edits, TFCKPT_FORMAT_AUTO, &RUN, &view, ERR)))
    exercise(view, choice);
  tfckpt_edits_free(edits);
}

void fuzz_checkpoint(const fuzz_input *input) {
  tfckpt_source *source;
  if (!open_input(input, &source)) return;
  if (input->open.salvage && tfckpt_source_format(source) != TFCKPT_FORMAT_GRAPHDEF)
    exercise_salvaged(source, input->choice);
  exercise(source, input->choice);
}

/* The path may stand for all the parts of a job. */
static void exercise_merged(const fuzz_input *input) {
  tfckpt_source **parts, *merged;
  size_t count;
  const char *path = input->text;
  if (!succeeds(tfckpt_open_for_merge(&path, 1, &input->open, &parts, &count, ERR))) return;
  if (succeeds(tfckpt_parts_check(parts, count, &(tfckpt_manifest){0}, ERR)) &&
      succeeds(tfckpt_union(parts, count, &merged, ERR)))
    exercise(merged, input->choice);
  for (size_t i = 0; i < count; i++) tfckpt_close(parts[i]);
  tfckpt_free(parts);
}

void fuzz_bundle(const fuzz_input *input) {
  tfckpt_bytes files[MAX_FILES];
  tfckpt_source *source;
  for (size_t i = 0; i < input->file_count; i++) files[i] = input->files[i].contents;
  if (!input->in_memory)
    (input->choice & 8 ? exercise_merged : fuzz_checkpoint)(input);
  else if (succeeds(tfckpt_open_memory_bundle(input->files->contents, files + 1,
                                              input->file_count - 1, &input->open, &source, ERR)))
    exercise(source, input->choice);
}

void fuzz_elasticdl(const fuzz_input *input) {
  tfckpt_elasticdl_tensor tensor;
  if (input->in_memory &&
      succeeds(tfckpt_elasticdl_decode_tensor(input->files->contents, &tensor, ERR)))
    tfckpt_free(tensor.ids);
  tfckpt_source *source, *share;
  if (!open_input(input, &source)) return;
  if (input->choice & 8 && succeeds(tfckpt_elasticdl_restore(source, 1, 2, &RUN, &share, ERR)))
    exercise(share, input->choice);
  exercise(source, input->choice);
}
