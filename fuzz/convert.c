/* Edits a source and writes it. Whatever is written must be sound, and hold the same values. */
#include <ftw.h>
#include <limits.h>
#include <stdio.h>

#include "fuzz.h"

static void require_equal(tfckpt_source *source, tfckpt_source *copy) {
  tfckpt_comparison *comparison;
  REQUIRE(tfckpt_tensor_count(copy) == tfckpt_tensor_count(source));
  if (!succeeds(tfckpt_diff(source, copy, &(tfckpt_diff_options){.run = &RUN}, &comparison, ERR)))
    return; /* as for a table whose keys repeat */
  REQUIRE(!comparison->only_in_a_count && !comparison->different_count);
  tfckpt_comparison_free(comparison);
}

static void check_copy(tfckpt_source *source, tfckpt_source *copy) {
  bool has_holes = false, has_tables = false; /* some formats keep holes; most split a table */
  const tfckpt_tensor *tensor;
  for (size_t i = 0; (tensor = tfckpt_tensor_at(source, i)); i++) {
    has_holes |= !tensor->complete;
    has_tables |= tensor->ids != NULL;
  }
  REQUIRE(is_sound(copy) || has_holes);
  for (size_t i = 0; (tensor = tfckpt_tensor_at(copy, i)); i++) has_tables |= tensor->ids != NULL;
  if (!has_tables) require_equal(source, copy);
  tfckpt_close(copy);
}

static void write_memory(tfckpt_source *source, const tfckpt_write_options *options) {
  void *data;
  size_t size;
  tfckpt_source *copy;
  if (!succeeds(tfckpt_write_memory(source, options, &data, &size, ERR))) return;
  REQUIRE(!tfckpt_open_memory(data, size, NULL, &copy, ERR));
  check_copy(source, copy);
  tfckpt_free(data);
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place) {
  (void)status, (void)kind, (void)place;
  return remove(path);
}

static void write_files(tfckpt_source *source, const tfckpt_write_options *options) {
  const char *scratch = getenv("TMPDIR"); /* NOLINT(concurrency-mt-unsafe): only read */
  char folder[PATH_MAX], path[PATH_MAX + 8];
  tfckpt_source *copy;
  snprintf(folder, sizeof folder, "%s/fuzz-XXXXXX", scratch ? scratch : "/tmp");
  REQUIRE(mkdtemp(folder));
  snprintf(path, sizeof path, "%s/out", folder);
  if (succeeds(tfckpt_write(source, path, options, ERR))) {
    REQUIRE(!tfckpt_open(path, &(tfckpt_open_options){.run = &RUN}, &copy, ERR));
    check_copy(source, copy);
  }
  REQUIRE(!nftw(folder, remove_entry, 4, FTW_DEPTH | FTW_PHYS));
}

static const struct conversion {
  tfckpt_write_options options;
  bool takes_files;
} CONVERSIONS[] = {
    {{.format = TFCKPT_FORMAT_TF_V1}, false},
    {{.format = TFCKPT_FORMAT_SAFETENSORS}, false},
    {{.format = TFCKPT_FORMAT_NPZ}, false},
    {{.format = TFCKPT_FORMAT_FCV1}, false},
    {{.format = TFCKPT_FORMAT_TF_V2}, true},
    {{.format = TFCKPT_FORMAT_TF_V2, .max_shard_size = 1024}, true},
    {{.format = TFCKPT_FORMAT_ELASTICDL, .shards = 2}, true},
    {{.format = TFCKPT_FORMAT_ELASTICDL, .shards = 1, .layout = "2019"}, true},
};

/* Each is for all the tensors that suit it. */
static const char *const EDITS[][2] = {
    {"cast", "float16"},  {"cast", ".=int8"},   {"transpose", "."},   {"transpose", ".=2,0,1"},
    {"resize", ".=0:1"},  {"resize", ".=-1:5"}, {"partition", ".=2"}, {"partition", ".=2:-1"},
    {"partition", ".=1"}, {"densify", ".=400"}};

/* False if the edit does not suit the source. */
static bool edit(tfckpt_source *source, const char *const *how, tfckpt_format format,
                 tfckpt_source **out) {
  tfckpt_edits *edits;
  REQUIRE(!tfckpt_edits_new(&edits, ERR) && !tfckpt_edits_add(edits, how[0], how[1], ERR));
  bool made = succeeds(tfckpt_edit(source, edits, format, &RUN, out, ERR));
  tfckpt_edits_free(edits);
  return made;
}

void convert(tfckpt_source *source, unsigned choice) {
  const struct conversion *chosen = &CONVERSIONS[choice % TFCKPT_COUNT(CONVERSIONS)];
  tfckpt_write_options options = chosen->options;
  options.run = &RUN;
  size_t pick = choice / 16;
  tfckpt_source *view = NULL;
  if (pick < TFCKPT_COUNT(EDITS) && edit(source, EDITS[pick], options.format, &view)) {
    read_parts(view);
    if (is_small(view)) source = view; /* an edit can pad a few values to any size */
  }
  (chosen->takes_files ? write_files : write_memory)(source, &options);
  tfckpt_close(view);
}
