/* tfckpt: TensorFlow checkpoints without TensorFlow.
 *
 * Include this header alone. Its parts, in reading order, are the C manual.
 *
 * A checkpoint opens as a *source*: a catalogue of named tensors, any box of which can be read.
 * Selections, edits and arrays in memory are sources too, and any source can be written in any
 * format:
 *
 *     tfckpt_error err;
 *     tfckpt_source *model = NULL;
 *     if (tfckpt_open("training/", NULL, &model, &err) ||
 *         tfckpt_write(model, "model.safetensors", NULL, &err))
 *       fprintf(stderr, "%s\n", err.message);
 *     tfckpt_close(model);
 *
 * Conventions
 * - A call that can fail returns TFCKPT_OK, which is 0, or a status, and explains the failure in
 *   the caller's tfckpt_error, which may be NULL. It then leaves nothing to free.
 * - In an options struct, zero is the default for every field, and NULL stands for all defaults.
 *   Start from `{0}`: later versions give meaning to the `reserved` fields.
 * - Freeing or closing NULL is harmless.
 * - The library has no global state, and never prints, exits or aborts. Many threads may use one
 *   source at once; any other handle belongs to one thread at a time unless it says otherwise.
 * - Tensors are row-major and little-endian. */
#ifndef TFCKPT_H
#define TFCKPT_H

/* clang-format off */
#include "tfckpt/base.h"
#include "tfckpt/tensor.h"
#include "tfckpt/source.h"
#include "tfckpt/storage.h"
#include "tfckpt/read.h"
#include "tfckpt/write.h"
#include "tfckpt/parts.h"
#include "tfckpt/edit.h"
#include "tfckpt/compare.h"
#include "tfckpt/text.h"
#include "tfckpt/graph.h"
#include "tfckpt/elasticdl.h"
#include "tfckpt/federated.h"
/* clang-format on */

#endif
