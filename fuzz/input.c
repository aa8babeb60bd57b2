/* Takes an input apart, and serves its files as storage, so that no path in it reaches the system.
 */
#include "fuzz.h"

enum { IN_MEMORY = 1, SALVAGE = 2, NO_VERIFY = 4, ONLY_ONE = 8, SLICED_ONE = 16 };

static const fuzz_file *find_file(const fuzz_input *input, const char *path) {
  for (size_t i = 0; i < input->file_count; i++)
    if (!strcmp(input->files[i].name, path)) return &input->files[i];
  return NULL;
}

static tfckpt_status size_of(void *input, const char *path, uint64_t *size, tfckpt_error *err) {
  (void)err;
  const fuzz_file *file = find_file(input, path);
  if (file) *size = file->contents.size;
  return file ? TFCKPT_OK : TFCKPT_NOT_FOUND;
}

static tfckpt_status read_range(void *input, const char *path, uint64_t offset, size_t size,
                                void *out, tfckpt_error *err) {
  (void)err;
  const fuzz_file *file = find_file(input, path);
  REQUIRE(file && offset <= file->contents.size && size <= file->contents.size - offset);
  memcpy(out, file->contents.data + offset, size);
  return TFCKPT_OK;
}

static tfckpt_status list_folder(void *user, const char *folder, tfckpt_list_add add, void *listing,
                                 tfckpt_error *err) {
  const fuzz_input *input = user;
  size_t size = strlen(folder);
  if (size && folder[size - 1] == '/') size--;
  tfckpt_status st = TFCKPT_NOT_FOUND;
  for (size_t i = 0; i < input->file_count; i++) {
    const char *name = input->files[i].name;
    if (strncmp(name, folder, size) || name[size] != '/') continue;
    char *child = strndup(name + size + 1, strcspn(name + size + 1, "/"));
    REQUIRE(child);
    st = add(listing, child, err);
    free(child);
    if (st) break;
  }
  return st;
}

/* Takes all up to the next `separator`, and drops that. */
static tfckpt_bytes take_until(tfckpt_bytes *rest, const char *separator) {
  const char *found = memmem(rest->data, rest->size, separator, strlen(separator));
  tfckpt_bytes taken = {rest->data, found ? (size_t)(found - rest->data) : rest->size};
  size_t used = taken.size + (found ? strlen(separator) : 0);
  *rest = tfckpt_span(rest->data + used, rest->size - used);
  return taken;
}

static char *copy_text(tfckpt_bytes bytes) {
  char *copy = strndup(bytes.data, bytes.size);
  REQUIRE(copy);
  return copy;
}

static tfckpt_bytes copy_bytes(tfckpt_bytes bytes) {
  char *copy = malloc(TFCKPT_MAX(bytes.size, 1));
  REQUIRE(copy);
  return tfckpt_span(memcpy(copy, bytes.data, bytes.size), bytes.size);
}

bool input_parse(tfckpt_bytes bytes, fuzz_input *out) {
  if (bytes.size < 2) return false;
  uint8_t switches = bytes.data[0];
  tfckpt_bytes rest = tfckpt_span(bytes.data + 2, bytes.size - 2);
  *out = (fuzz_input){
      .text = copy_text(take_until(&rest, SEPARATOR)),
      .choice = (uint8_t)bytes.data[1],
      .open = {.salvage = switches & SALVAGE,
               .no_verify = switches & NO_VERIFY,
               .storage = &out->storage,
               .run = &RUN},
      .storage = {.size = size_of, .read = read_range, .list = list_folder, .user = out}};
  /* These are the names in the seeds of bundles. */
  if (switches & ONLY_ONE) out->open.only_for = switches & SLICED_ONE ? "t" : "u";
  while (rest.size && out->file_count < MAX_FILES) {
    fuzz_file *file = &out->files[out->file_count++];
    file->name = copy_text(take_until(&rest, "\n"));
    file->contents = copy_bytes(take_until(&rest, SEPARATOR));
  }
  out->in_memory = switches & IN_MEMORY && out->file_count;
  return true;
}

void input_free(fuzz_input *input) {
  free(input->text);
  for (size_t i = 0; i < input->file_count; i++) {
    free(input->files[i].name);
    free((char *)input->files[i].contents.data);
  }
}
