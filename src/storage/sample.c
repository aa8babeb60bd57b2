#include "storage/sample.h"

#include <strings.h>

tfckpt_status tfckpt_sample_take(tfckpt_file *file, tfckpt_sample *sample, tfckpt_error *err) {
  sample->file = file;
  sample->failure = &sample->failure_room;
  sample->failure->code = TFCKPT_OK;
  sample->head = tfckpt_span(sample->head_bytes, TFCKPT_MIN(file->size, sizeof sample->head_bytes));
  TFCKPT_TRY(tfckpt_file_read(file, 0, sample->head.size, sample->head_bytes, err));
  size_t size = TFCKPT_MIN(file->size, sizeof sample->tail_bytes);
  bool in_head = file->size == sample->head.size;
  sample->tail =
      tfckpt_span(in_head ? sample->head_bytes + file->size - size : sample->tail_bytes, size);
  return in_head ? TFCKPT_OK
                 : tfckpt_file_read(file, file->size - size, size, sample->tail_bytes, err);
}

bool tfckpt_sample_witness(const tfckpt_sample *sample, tfckpt_status status,
                           const tfckpt_error *cause) {
  if (status == TFCKPT_NO_MEMORY || status == TFCKPT_IO || status == TFCKPT_CANCELLED)
    *sample->failure = *cause;
  return !status;
}

static bool has_at(const tfckpt_sample *sample, size_t offset, tfckpt_bytes magic) {
  return tfckpt_fits(offset, magic.size, sample->head.size) &&
         memcmp(sample->head.data + offset, magic.data, magic.size) == 0;
}

static bool mentions(const tfckpt_sample *sample, const char *text) {
  return memmem(sample->head.data, sample->head.size, text, strlen(text));
}

static bool opens_with_tag(const tfckpt_sample *sample, const char *tag) {
  tfckpt_bytes text = sample->head;
  while (text.size && *text.data && strchr(" \t\r\n\xef\xbb\xbf", *text.data))
    text = tfckpt_span(text.data + 1, text.size - 1);
  return text.size >= strlen(tag) && strncasecmp(text.data, tag, strlen(tag)) == 0;
}

bool tfckpt_sample_is_html(const tfckpt_sample *sample) {
  return opens_with_tag(sample, "<!doctype html") || opens_with_tag(sample, "<html") ||
         opens_with_tag(sample, "<head");
}

const char *tfckpt_sample_stand_in_kind(const tfckpt_sample *sample) {
  if (tfckpt_starts_with(sample->head, "version https://git-lfs"))
    return "a Git LFS pointer in place of the real file; run 'git lfs pull' to fetch that";
  if (tfckpt_sample_is_html(sample))
    return "an HTML page in place of the real file; download that from its direct (raw) link";
  if (opens_with_tag(sample, "<?xml"))
    return "an XML document, probably a server's error message, in place of the real file";
  return NULL;
}

#define MAGIC(literal) \
  { literal, sizeof(literal) - 1 }

static const struct {
  size_t offset;
  tfckpt_bytes magic;
  const char *kind;
} FOREIGN[] = {
    {0, MAGIC("\x89HDF\r\n\x1a\n"), "an HDF5 file (Keras .h5), which h5py or Keras can read"},
    {0, MAGIC("\x80\x02\x8a\x0al\xfc\x9c\x46"), "a PyTorch file, which torch.load can read"},
    {0, MAGIC("PK\x03\x04"), "a zip archive; unpack it first"},
    {0, MAGIC("\x1f\x8b\x08"), "a gzip archive; unpack it first"},
    {0, MAGIC("BZh"), "a bzip2 archive; unpack it first"},
    {0,
     MAGIC("\xfd"
           "7zXZ"),
     "an xz archive; unpack it first"},
    {0, MAGIC("\x28\xb5\x2f\xfd"), "a zstd archive; unpack it first"},
    {0, MAGIC("7z\xbc\xaf\x27\x1c"), "a 7-Zip archive; unpack it first"},
    {0, MAGIC("Rar!"), "a RAR archive; unpack it first"},
    {257, MAGIC("ustar"), "a tar archive; unpack it first"},
    {0, MAGIC("\x93NUMPY"), "a single NumPy array (.npy), which numpy.load can read"},
    {0, MAGIC("GGUF"), "a GGUF file"},
    {4, MAGIC("TFL3"), "a TensorFlow Lite model"},
    {0, MAGIC("\x80\x04\x95"), "a Python pickle"},
    {0, MAGIC("\x80\x05\x95"), "a Python pickle"},
    {0, MAGIC("\xff\xfe"), "UTF-16 text; save it as UTF-8"},
    {0, MAGIC("\xfe\xff"), "UTF-16 text; save it as UTF-8"},
};

const char *tfckpt_sample_foreign_kind(const tfckpt_sample *sample) {
  if (!sample->head.size) return "empty (0 bytes)";
  if (tfckpt_is_all_zero(sample->head.data, sample->head.size))
    return "zero-filled, as a crash or an unfinished copy leaves a file";
  if (tfckpt_starts_with(sample->head, "PK\x03\x04")) {
    if (mentions(sample, "data.pkl")) return "a PyTorch file, which torch.load can read";
    if (mentions(sample, "keras_version") || mentions(sample, "model.weights.h5"))
      return "a .keras archive, which Keras can read";
  }
  for (size_t i = 0; i < TFCKPT_COUNT(FOREIGN); i++)
    if (has_at(sample, FOREIGN[i].offset, FOREIGN[i].magic)) return FOREIGN[i].kind;
  return tfckpt_sample_stand_in_kind(sample);
}
