#include "codec/graph_schema.h"

/* One scalar or a list of strings; a packed list; a message or a list of them; an enum. */
#define ONE(number, name, type) \
  { #name, NULL, TFCKPT_TEXT_##type, number, false }
#define LIST(number, name, type) \
  { #name, NULL, TFCKPT_TEXT_##type, number, true }
#define SUB(number, name, fields) \
  { #name, fields, TFCKPT_TEXT_MESSAGE, number, false }
#define ENUM(number, name, values) \
  { #name, values, TFCKPT_TEXT_ENUM, number, false }
#define STR(number, name) ONE(number, name, STRING)
#define VALUE(number, name) ONE(number, name, INT32)

#define MEMBERS(...) ((const tfckpt_schema[]){__VA_ARGS__, {0}})
#define MAP(number, name, key_type, fields) \
  SUB(number, name, MEMBERS(ONE(1, key, key_type), SUB(2, value, fields)))
#define SCALAR_MAP(number, name, key_type, value_type) \
  SUB(number, name, MEMBERS(ONE(1, key, key_type), ONE(2, value, value_type)))

/* These hold themselves, so they are declared ahead: with room for their fields and the end. */
static const tfckpt_schema TENSOR[19], ATTR[11], FULL_TYPE[5], STRUCTURE[17], TENSOR_INFO[6];
static const tfckpt_schema NO_FIELDS[1];

/* clang-format off */

/* ---- Tensors and attributes ---- */

static const tfckpt_schema SHAPE[] = {
    SUB(2, dim, MEMBERS(ONE(1, size, INT64), STR(2, name))), ONE(3, unknown_rank, BOOL), {0}};

static const tfckpt_schema DTYPE_AND_SHAPE[] = {ONE(1, dtype, DTYPE), SUB(2, shape, SHAPE), {0}};

static const tfckpt_schema RESOURCE_HANDLE[] = {
    STR(1, device), STR(2, container), STR(3, name), ONE(4, hash_code, UINT64),
    STR(5, maybe_type_name), SUB(6, dtypes_and_shapes, DTYPE_AND_SHAPE), {0}};

static const tfckpt_schema TENSOR[19] = {
    ONE(1, dtype, DTYPE), SUB(2, tensor_shape, SHAPE), ONE(3, version_number, INT32),
    STR(4, tensor_content), LIST(5, float_val, FLOAT), LIST(6, double_val, DOUBLE),
    LIST(7, int_val, INT32), STR(8, string_val), LIST(9, scomplex_val, FLOAT),
    LIST(10, int64_val, INT64), LIST(11, bool_val, BOOL), LIST(12, dcomplex_val, DOUBLE),
    LIST(13, half_val, INT32), SUB(14, resource_handle_val, RESOURCE_HANDLE),
    SUB(15, variant_val, MEMBERS(STR(1, type_name), STR(2, metadata), SUB(3, tensors, TENSOR))),
    LIST(16, uint32_val, UINT32), LIST(17, uint64_val, UINT64), STR(18, float8_val)};

static const tfckpt_schema NAME_AND_ATTRS[] = {STR(1, name), MAP(2, attr, STRING, ATTR), {0}};

static const tfckpt_schema ATTR_LIST[] = {
    STR(2, s), LIST(3, i, INT64), LIST(4, f, FLOAT), LIST(5, b, BOOL), LIST(6, type, DTYPE),
    SUB(7, shape, SHAPE), SUB(8, tensor, TENSOR), SUB(9, func, NAME_AND_ATTRS), {0}};

static const tfckpt_schema ATTR[11] = {
    SUB(1, list, ATTR_LIST), STR(2, s), ONE(3, i, INT64), ONE(4, f, FLOAT), ONE(5, b, BOOL),
    ONE(6, type, DTYPE), SUB(7, shape, SHAPE), SUB(8, tensor, TENSOR), STR(9, placeholder),
    SUB(10, func, NAME_AND_ATTRS)};

static const tfckpt_schema FULL_TYPE_IDS[] = {
    VALUE(0, TFT_UNSET), VALUE(1, TFT_VAR), VALUE(2, TFT_ANY), VALUE(3, TFT_PRODUCT),
    VALUE(4, TFT_NAMED), VALUE(20, TFT_FOR_EACH), VALUE(100, TFT_CALLABLE), VALUE(200, TFT_BOOL),
    VALUE(201, TFT_UINT8), VALUE(202, TFT_UINT16), VALUE(203, TFT_UINT32), VALUE(204, TFT_UINT64),
    VALUE(205, TFT_INT8), VALUE(206, TFT_INT16), VALUE(207, TFT_INT32), VALUE(208, TFT_INT64),
    VALUE(209, TFT_HALF), VALUE(210, TFT_FLOAT), VALUE(211, TFT_DOUBLE), VALUE(212, TFT_COMPLEX64),
    VALUE(213, TFT_COMPLEX128), VALUE(214, TFT_STRING), VALUE(215, TFT_BFLOAT16),
    VALUE(1000, TFT_TENSOR), VALUE(1001, TFT_ARRAY), VALUE(1002, TFT_OPTIONAL),
    VALUE(1003, TFT_LITERAL), VALUE(1004, TFT_ENCODED), VALUE(1005, TFT_SHAPE_TENSOR),
    VALUE(10102, TFT_DATASET), VALUE(10103, TFT_RAGGED), VALUE(10104, TFT_ITERATOR),
    VALUE(10202, TFT_MUTEX_LOCK), VALUE(10203, TFT_LEGACY_VARIANT), {0}};

static const tfckpt_schema FULL_TYPE[5] = {
    ENUM(1, type_id, FULL_TYPE_IDS), SUB(2, args, FULL_TYPE), STR(3, s), ONE(4, i, INT64)};

/* ---- GraphDef ---- */

static const tfckpt_schema NODE[] = {
    STR(1, name), STR(2, op), STR(3, input), STR(4, device), MAP(5, attr, STRING, ATTR),
    SUB(6, experimental_debug_info,
        MEMBERS(STR(1, original_node_names), STR(2, original_func_names))),
    SUB(7, experimental_type, FULL_TYPE), {0}};

static const tfckpt_schema OP_ARGUMENT[] = {
    STR(1, name), STR(2, description), ONE(3, type, DTYPE), STR(4, type_attr), STR(5, number_attr),
    STR(6, type_list_attr), SUB(7, handle_data, DTYPE_AND_SHAPE), ONE(16, is_ref, BOOL),
    SUB(17, experimental_full_type, FULL_TYPE), {0}};

static const tfckpt_schema OP_ATTR[] = {
    STR(1, name), STR(2, type), SUB(3, default_value, ATTR), STR(4, description),
    ONE(5, has_minimum, BOOL), ONE(6, minimum, INT64), SUB(7, allowed_values, ATTR), {0}};

static const tfckpt_schema OP[] = {
    STR(1, name), SUB(2, input_arg, OP_ARGUMENT), SUB(3, output_arg, OP_ARGUMENT),
    SUB(4, attr, OP_ATTR), STR(5, summary), STR(6, description),
    SUB(8, deprecation, MEMBERS(ONE(1, version, INT32), STR(2, explanation))),
    ONE(16, is_aggregate, BOOL), ONE(17, is_stateful, BOOL), ONE(18, is_commutative, BOOL),
    ONE(19, allows_uninitialized_input, BOOL), STR(20, control_output),
    ONE(21, is_distributed_communication, BOOL), {0}};

static const tfckpt_schema FUNCTION[] = {
    SUB(1, signature, OP), SUB(3, node_def, NODE), SCALAR_MAP(4, ret, STRING, STRING),
    MAP(5, attr, STRING, ATTR), SCALAR_MAP(6, control_ret, STRING, STRING),
    MAP(7, arg_attr, UINT32, MEMBERS(MAP(1, attr, STRING, ATTR))),
    SCALAR_MAP(8, resource_arg_unique_id, UINT32, UINT32), {0}};

static const tfckpt_schema LIBRARY[] = {
    SUB(1, function, FUNCTION),
    SUB(2, gradient, MEMBERS(STR(1, function_name), STR(2, gradient_func))),
    SUB(3, registered_gradients, MEMBERS(STR(1, gradient_func), STR(2, registered_op_type))), {0}};

static const tfckpt_schema FRAME[] = {
    ONE(1, file_index, INT32), ONE(2, line, INT32), ONE(3, col, INT32), STR(4, func), STR(5, code),
    {0}};

static const tfckpt_schema TRACE[] = {
    SUB(1, file_line_cols, FRAME), LIST(2, frame_id, FIXED64), {0}};

static const tfckpt_schema DEBUG_INFO[] = {
    STR(1, files), MAP(2, traces, STRING, TRACE), MAP(4, frames_by_id, FIXED64, FRAME),
    SCALAR_MAP(5, name_to_trace_id, STRING, FIXED64), MAP(6, traces_by_id, FIXED64, TRACE), {0}};

const tfckpt_schema tfckpt_graph_def_schema[] = {
    SUB(1, node, NODE), SUB(2, library, LIBRARY), ONE(3, version, INT32),
    SUB(4, versions, MEMBERS(ONE(1, producer, INT32), ONE(2, min_consumer, INT32),
                             LIST(3, bad_consumers, INT32))),
    SUB(5, debug_info, DEBUG_INFO), {0}};

/* ---- Signatures ---- */

static const tfckpt_schema TYPE_SPEC_CLASSES[] = {
    VALUE(0, UNKNOWN), VALUE(1, SPARSE_TENSOR_SPEC), VALUE(2, INDEXED_SLICES_SPEC),
    VALUE(3, RAGGED_TENSOR_SPEC), VALUE(4, TENSOR_ARRAY_SPEC), VALUE(5, DATA_DATASET_SPEC),
    VALUE(6, DATA_ITERATOR_SPEC), VALUE(7, OPTIONAL_SPEC), VALUE(8, PER_REPLICA_SPEC),
    VALUE(9, VARIABLE_SPEC), VALUE(10, ROW_PARTITION_SPEC), VALUE(12, REGISTERED_TYPE_SPEC),
    VALUE(13, EXTENSION_TYPE_SPEC), {0}};

static const tfckpt_schema TYPE_SPEC[] = {
    ENUM(1, type_spec_class, TYPE_SPEC_CLASSES), SUB(2, type_state, STRUCTURE),
    STR(3, type_spec_class_name), ONE(4, num_flat_components, INT32), {0}};

static const tfckpt_schema TENSOR_SPEC[] = {
    STR(1, name), SUB(2, shape, SHAPE), ONE(3, dtype, DTYPE), SUB(4, minimum, TENSOR),
    SUB(5, maximum, TENSOR), {0}};

static const tfckpt_schema SEQUENCE[] = {SUB(1, values, STRUCTURE), {0}};

static const tfckpt_schema STRUCTURE[17] = {
    SUB(1, none_value, NO_FIELDS), ONE(11, float64_value, DOUBLE), ONE(12, int64_value, SINT64),
    STR(13, string_value), ONE(14, bool_value, BOOL), SUB(31, tensor_shape_value, SHAPE),
    ONE(32, tensor_dtype_value, DTYPE), SUB(33, tensor_spec_value, TENSOR_SPEC),
    SUB(34, type_spec_value, TYPE_SPEC), SUB(35, bounded_tensor_spec_value, TENSOR_SPEC),
    SUB(51, list_value, SEQUENCE), SUB(52, tuple_value, SEQUENCE),
    SUB(53, dict_value, MEMBERS(MAP(1, fields, STRING, STRUCTURE))),
    SUB(54, named_tuple_value, MEMBERS(STR(1, name), MAP(2, values, STRING, STRUCTURE))),
    SUB(55, tensor_value, TENSOR), SUB(56, numpy_value, TENSOR)};

static const tfckpt_schema TENSOR_INFO[6] = {
    STR(1, name), ONE(2, dtype, DTYPE), SUB(3, tensor_shape, SHAPE),
    SUB(4, coo_sparse, MEMBERS(STR(1, values_tensor_name), STR(2, indices_tensor_name),
                               STR(3, dense_shape_tensor_name))),
    SUB(5, composite_tensor,
        MEMBERS(SUB(1, type_spec, TYPE_SPEC), SUB(2, components, TENSOR_INFO)))};

static const tfckpt_schema SIGNATURE[] = {
    MAP(1, inputs, STRING, TENSOR_INFO), MAP(2, outputs, STRING, TENSOR_INFO), STR(3, method_name),
    MAP(4, defaults, STRING, TENSOR), {0}};

/* ---- MetaGraphDef and SavedModel ---- */

static const tfckpt_schema ASSET_FILE[] = {SUB(1, tensor_info, TENSOR_INFO), STR(2, filename), {0}};

static const tfckpt_schema ANY[] = {
    STR(1, type_url), STR(2, value),
    {"[type.googleapis.com/tensorflow.AssetFileDef]", ASSET_FILE, TFCKPT_TEXT_MESSAGE, 2, false},
    {0}};

static const tfckpt_schema META_INFO[] = {
    STR(1, meta_graph_version), SUB(2, stripped_op_list, MEMBERS(SUB(1, op, OP))),
    SUB(3, any_info, ANY), STR(4, tags), STR(5, tensorflow_version), STR(6, tensorflow_git_version),
    ONE(7, stripped_default_attrs, BOOL), SCALAR_MAP(8, function_aliases, STRING, STRING), {0}};

static const tfckpt_schema SAVER[] = {
    STR(1, filename_tensor_name), STR(2, save_tensor_name), STR(3, restore_op_name),
    ONE(4, max_to_keep, INT32), ONE(5, sharded, BOOL), ONE(6, keep_checkpoint_every_n_hours, FLOAT),
    ENUM(7, version, MEMBERS(VALUE(0, LEGACY), VALUE(1, V1), VALUE(2, V2))), {0}};

static const tfckpt_schema COLLECTION[] = {
    SUB(1, node_list, MEMBERS(STR(1, value))), SUB(2, bytes_list, MEMBERS(STR(1, value))),
    SUB(3, int64_list, MEMBERS(LIST(1, value, INT64))),
    SUB(4, float_list, MEMBERS(LIST(1, value, FLOAT))),
    SUB(5, any_list, MEMBERS(SUB(1, value, ANY))), {0}};

/* Of an object graph only its presence matters, since no transform writes one. */
const tfckpt_schema tfckpt_meta_graph_schema[] = {
    SUB(1, meta_info_def, META_INFO), SUB(2, graph_def, tfckpt_graph_def_schema),
    SUB(3, saver_def, SAVER), MAP(4, collection_def, STRING, COLLECTION),
    MAP(5, signature_def, STRING, SIGNATURE), SUB(6, asset_file_def, ASSET_FILE),
    SUB(7, object_graph_def, NO_FIELDS), {0}};

const tfckpt_schema tfckpt_saved_model_schema[] = {
    ONE(1, saved_model_schema_version, INT64), SUB(2, meta_graphs, tfckpt_meta_graph_schema), {0}};

/* clang-format on */
