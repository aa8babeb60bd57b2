/* The value of a Const node as a stored tensor. */
#ifndef TFCKPT_GRAPH_CONSTANT_H
#define TFCKPT_GRAPH_CONSTANT_H

#include "source/stored.h"

/* A short list can claim any size, so a job expands only this much of them. */
#define TFCKPT_MAX_EXPANSION (512 * TFCKPT_MIB)

/* Adds the TensorProto that the scanner stands on, in the file of the source's first shard. Only
 * its framing is read; a short list of values is expanded when, and as far as, it is asked for. */
tfckpt_status tfckpt_constant_add(tfckpt_stored *stored, tfckpt_bytes name, tfckpt_scanner *scanner,
                                  tfckpt_error *err);

#endif
