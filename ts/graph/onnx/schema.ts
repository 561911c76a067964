/**
 * The part of onnx.proto that ragproof reads or writes, in protobufjs's form. It lists every field under which a tensor
 * may lie, since ONNX Runtime would follow the external data of one that `readWholeOnnx` missed.
 */

export interface Field {
  readonly id: number;
  /** One of protobuf's scalar types, or a key of `MESSAGES`. */
  readonly type: string;
  readonly rule?: 'repeated';
}

const one = (id: number, type: string): Field => ({ id, type });
const many = (id: number, type: string): Field => ({ id, type, rule: 'repeated' });

export const MODEL = {
  irVersion: one(1, 'int64'),
  graph: one(7, 'Graph'),
  opsetImport: many(8, 'OperatorSet'),
  trainingInfo: many(20, 'TrainingInfo'),
  functions: many(25, 'Function'),
};

export const OPERATOR_SET = { domain: one(1, 'string'), version: one(2, 'int64') };

export const GRAPH = {
  node: many(1, 'Node'),
  name: one(2, 'string'),
  initializer: many(5, 'Tensor'),
  input: many(11, 'ValueInfo'),
  output: many(12, 'ValueInfo'),
  sparseInitializer: many(15, 'SparseTensor'),
};

export const NODE = {
  input: many(1, 'string'),
  output: many(2, 'string'),
  name: one(3, 'string'),
  opType: one(4, 'string'),
  attribute: many(5, 'Attribute'),
  domain: one(7, 'string'),
};

export const ATTRIBUTE = {
  name: one(1, 'string'),
  f: one(2, 'float'),
  i: one(3, 'int64'),
  /** Bytes in onnx.proto, which are the same on the wire. */
  s: one(4, 'string'),
  t: one(5, 'Tensor'),
  g: one(6, 'Graph'),
  floats: many(7, 'float'),
  ints: many(8, 'int64'),
  tensors: many(10, 'Tensor'),
  graphs: many(11, 'Graph'),
  type: one(20, 'int32'),
  sparseTensor: one(22, 'SparseTensor'),
  sparseTensors: many(23, 'SparseTensor'),
};

export const ATTRIBUTE_TYPES = { float: 1, int: 2, string: 3, ints: 7 } as const;

export const TENSOR = {
  dims: many(1, 'int64'),
  dataType: one(2, 'int32'),
  floatData: many(4, 'float'),
  int32Data: many(5, 'int32'),
  int64Data: many(7, 'int64'),
  name: one(8, 'string'),
  rawData: one(9, 'bytes'),
  doubleData: many(10, 'double'),
  externalData: many(13, 'Entry'),
  dataLocation: one(14, 'int32'),
};

/** The `dataLocation` of a tensor whose numbers are in another file. */
export const EXTERNAL = 1;

export const ENTRY = { key: one(1, 'string'), value: one(2, 'string') };
export const VALUE_INFO = { name: one(1, 'string'), type: one(2, 'Type') };
export const TYPE = { tensorType: one(1, 'TensorType') };
export const TENSOR_TYPE = { elemType: one(1, 'int32'), shape: one(2, 'Shape') };
export const SHAPE = { dim: many(1, 'Dimension') };
export const DIMENSION = { dimValue: one(1, 'int64') };

export const MESSAGES: Readonly<Record<string, Readonly<Record<string, Field>>>> = {
  Model: MODEL,
  OperatorSet: OPERATOR_SET,
  TrainingInfo: { initialization: one(1, 'Graph'), algorithm: one(2, 'Graph') },
  Function: { node: many(7, 'Node'), attributeProto: many(11, 'Attribute') },
  Graph: GRAPH,
  Node: NODE,
  Attribute: ATTRIBUTE,
  Tensor: TENSOR,
  SparseTensor: { values: one(1, 'Tensor'), indices: one(2, 'Tensor') },
  Entry: ENTRY,
  ValueInfo: VALUE_INFO,
  Type: TYPE,
  TensorType: TENSOR_TYPE,
  Shape: SHAPE,
  Dimension: DIMENSION,
};
