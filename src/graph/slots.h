/* The slots of TF1 optimizers, whatever those were named. */
#ifndef TFCKPT_GRAPH_SLOTS_H
#define TFCKPT_GRAPH_SLOTS_H

#include "graph/graph.h"

/* Calls `visit` with the checkpoint keys of each slot and of its variable, maybe several times. It
 * uses the `state` of nodes. */
void tfckpt_graph_each_slot(tfckpt_graph *graph,
                            void (*visit)(void *context, tfckpt_bytes slot, tfckpt_bytes variable),
                            void *context);

#endif
