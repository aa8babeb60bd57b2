/* What the commands that rewrite a graph share. */
#ifndef CLI_GRAPH_H
#define CLI_GRAPH_H

#include "command.h"
#include "json.h"

/* For a command's list of options. The spellings with underscores are those of TensorFlow's tools.
 */
/* clang-format off */
#define CLI_GRAPH_OPTIONS                                                                         \
  {"output", "DST", "where to write", CLI_TEXT},                                                  \
  {"outputs", "A,B", "the nodes that must keep their values, unless signatures name them",        \
   CLI_LIST},                                                                                     \
  {"input-checkpoint", "PATH",                                                                    \
   "the values of the variables; by default a SavedModel's own, or those beside a .meta file",    \
   CLI_TEXT},                                                                                     \
  {"tags", "A,B", "choose among the meta graphs of a SavedModel", CLI_LIST},                      \
  {"clear-devices", NULL, "let TensorFlow place every node", CLI_FLAG},                           \
  {"dry-run", NULL, "print the report, and write nothing", CLI_FLAG},                             \
  {"in_graph", "GRAPH", "the same as the operand", CLI_TEXT},                                     \
  {"out_graph", "DST", "the same as --output", CLI_TEXT},                                         \
  {"input_checkpoint", "PATH", "the same as --input-checkpoint", CLI_TEXT}
/* clang-format on */

/* The items of an option that repeats, and takes a list each time. */
tfckpt_names cli_names(cli_call *call, const char *option);

/* Sets `*value`, which may be the value in another spelling already, to that of `option`. */
tfckpt_status cli_respelled(const cli_call *call, const char *option, const char **value,
                            tfckpt_error *err);

/* Those of CLI_GRAPH_OPTIONS. Opens any checkpoint that they name. */
tfckpt_status cli_rewrite_options(cli_call *call, tfckpt_rewrite_options *out, tfckpt_error *err);

/* Says what was written and what to run first; with `json`, as members of an open object. */
void cli_report_rewrite(const tfckpt_rewrite_options *options, const tfckpt_rewrite_report *report,
                        cli_json *json);

#endif
