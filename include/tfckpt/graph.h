/* Graph files. */
#ifndef TFCKPT_GRAPH_H
#define TFCKPT_GRAPH_H

#include "read.h"

/* The message that a graph file holds, in binary or as text. Each wraps the one before it. */
typedef enum tfckpt_graph_kind {
  TFCKPT_GRAPH_DEF = 0, /* a .pb or .pbtxt file */
  TFCKPT_META_GRAPH,    /* a .meta file */
  TFCKPT_SAVED_MODEL
} tfckpt_graph_kind;

#endif
