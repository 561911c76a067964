import { cpSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { floats, INT64, ints, onnxBytes, random } from '../graph/onnx-files.js';
import { fixture, scratch } from '../helpers/files.js';

function besideTheFilesOf(family) {
  const folder = scratch();
  cpSync(fixture('models', `tiny-${family}`), folder, {
    recursive: true,
    filter: (path) => !path.endsWith('.safetensors'),
  });
  return folder;
}

/** One of the exports that scripts/reference/exports.py made, as a whole model folder. */
export function exportOf(name) {
  const folder = besideTheFilesOf(name.split('-')[0]);
  cpSync(fixture('exports', name), folder, { recursive: true });
  return folder;
}

/** A folder with the smallest model.onnx that is a retriever. `head` leads from "pooled", [1, 3], to "image_embeds". */
export function smallestExport({ head = [['Identity', ['pooled'], 'image_embeds']], inputs, outputs, opset } = {}) {
  const folder = besideTheFilesOf('clip');
  const graph = {
    opset,
    inputs: { pixel_values: { shape: [1, 3, 32, 32] }, input_ids: { type: INT64, shape: [1, 8] }, ...inputs },
    outputs: outputs ?? { image_embeds: { shape: [1, 3] }, text_embeds: { shape: [1, 3] } },
    nodes: [
      ['ReduceMean', ['pixel_values', ints([2, 3])], 'pooled', { keepdims: 0 }],
      ...head,
      ['Gather', [random([614, 3]), 'input_ids'], 'words'],
      ['ReduceMean', ['words', ints([1])], 'mean', { keepdims: 0 }],
      ['Add', ['mean', floats([1, 2, 3])], 'text_embeds'],
    ],
  };
  writeFileSync(join(folder, 'model.onnx'), onnxBytes(graph));
  return folder;
}
