/* The targets that parse short texts. What parses must print, and then parse to the same. */
#include "formats/state_file.h"
#include "fuzz.h"

static bool read_state(tfckpt_bytes text, tfckpt_arena *arena, tfckpt_state *out) {
  tfckpt_file file = tfckpt_memory_file(TFCKPT_STATE_FILE, text.data, text.size);
  return succeeds(tfckpt_state_read(&file, arena, out, ERR));
}

void fuzz_state_file(const fuzz_input *input) {
  tfckpt_arena arena = {0};
  tfckpt_buffer printed = {0};
  tfckpt_state state, again;
  if (*input->text && read_state(input->files->contents, &arena, &state)) {
    tfckpt_state_rename(&state, "ckpt-1", "renamed");
    REQUIRE(tfckpt_state_set_latest(&state, input->text, &arena));
    tfckpt_state_print(&state, &printed);
    REQUIRE(read_state(tfckpt_buffer_bytes(&printed), &arena, &again));
    REQUIRE(!strcmp(again.latest.path, input->text));
  }
  tfckpt_buffer_free(&printed);
  tfckpt_arena_free(&arena);

  char **paths, *latest;
  size_t count;
  if (succeeds(tfckpt_list_checkpoints(input->text, &input->open, &paths, &count, ERR)))
    tfckpt_free(paths);
  if (succeeds(tfckpt_latest_checkpoint(input->text, NULL, &input->open, &latest, ERR)))
    tfckpt_free(latest);
  fuzz_checkpoint(input);
}

void fuzz_slice_text(const fuzz_input *input) {
  static const int64_t SHAPE[] = {5, 1, INT64_MAX, 0};
  int64_t shape[TFCKPT_MAX_RANK], shape_again[TFCKPT_MAX_RANK];
  tfckpt_extent slice[TFCKPT_MAX_RANK], again[TFCKPT_MAX_RANK];
  char text[TFCKPT_SLICE_TEXT_SIZE];
  size_t rank, rank_again;
  if (succeeds(tfckpt_slice_parse(input->text, &rank, slice, ERR))) {
    REQUIRE(tfckpt_slice_print(rank, slice, text, sizeof text) < sizeof text);
    REQUIRE(!tfckpt_slice_parse(text, &rank_again, again, ERR) && rank_again == rank);
    REQUIRE(!memcmp(slice, again, rank * sizeof *slice));
  }
  if (succeeds(tfckpt_spec_parse(input->text, &rank, shape, slice, ERR))) {
    REQUIRE(tfckpt_spec_print(rank, shape, slice, text, sizeof text) < sizeof text);
    REQUIRE(!tfckpt_spec_parse(text, &rank_again, shape_again, again, ERR) && rank_again == rank);
    REQUIRE(!memcmp(slice, again, rank * sizeof *slice));
    REQUIRE(!memcmp(shape, shape_again, rank * sizeof *shape));
  }
  rank = input->choice % (TFCKPT_COUNT(SHAPE) + 1);
  if (succeeds(tfckpt_slice_parse_within(input->text, rank, SHAPE, slice, ERR)))
    REQUIRE(!tfckpt_slice_resolve(rank, SHAPE, slice, again, ERR));

  succeeds(tfckpt_size_parse(input->text, &(uint64_t){0}, ERR));
  succeeds(tfckpt_part_parse(input->text, &(tfckpt_part){0}, ERR));
  succeeds(tfckpt_dtype_parse(input->text, &(tfckpt_dtype){0}, ERR));
}
