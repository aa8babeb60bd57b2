/* The messages that a graph file may hold, for reading them as text. */
#ifndef TFCKPT_CODEC_GRAPH_SCHEMA_H
#define TFCKPT_CODEC_GRAPH_SCHEMA_H

#include "codec/text_proto.h"

extern const tfckpt_schema tfckpt_graph_def_schema[], tfckpt_meta_graph_schema[],
    tfckpt_saved_model_schema[];

#endif
