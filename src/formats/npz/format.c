#include "formats/npz/npz.h"

/* PyTorch and Keras files are zip archives too, but of other members. */
static bool probe(const tfckpt_sample *sample) {
  return tfckpt_zip_begins_with(sample, TFCKPT_NPY_SUFFIX);
}

const tfckpt_format_ops tfckpt_npz_format = {
    .format = TFCKPT_FORMAT_NPZ,
    .suffix = ".npz",
    .probe = probe,
    .open = tfckpt_npz_open,
    .write = tfckpt_npz_write,
    .layouts = {"stored", "deflate"},
};
