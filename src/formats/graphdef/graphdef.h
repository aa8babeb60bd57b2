/* A graph's Const nodes as a checkpoint: those of a GraphDef, of a MetaGraphDef, or of a
 * SavedModel's first meta graph, and none from functions. It is only read. */
#ifndef TFCKPT_FORMATS_GRAPHDEF_H
#define TFCKPT_FORMATS_GRAPHDEF_H

#include "formats/format.h"

extern const tfckpt_format_ops tfckpt_graphdef_format;

#endif
