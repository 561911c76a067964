/** Which inputs and outputs of an ONNX file belong to which tower. */
import { InputError } from '../../base/errors.js';
import { upstream } from '../../graph/import/importer.js';
import { type OnnxFile, oneLine, type Port } from '../../graph/onnx/read.js';
import { isFloatType } from '../../graph/onnx/tensors.js';

export type Kind = 'image' | 'text';

const NOT_IDS = /mask|position|token_type|segment/i;

/** The input that takes the image, or the text's ids. */
export function mainInput(file: OnnxFile, kind: Kind): Port | undefined {
  return file.inputs.find(({ name, type, shape }) =>
    kind === 'image'
      ? isFloatType(type) && shape.length === 4
      : !isFloatType(type) && shape.length === 2 && !NOT_IDS.test(name),
  );
}

/** The names of the inputs whose values, and not only shapes, an output depends on. */
function inputsBehind(file: OnnxFile, output: string): string[] {
  const { names } = upstream(file, [output], ({ op }) => op !== 'Shape' && op !== 'Size');
  return file.inputs.map(({ name }) => name).filter((name) => names.has(name));
}

/** The output that is a tower's embedding: one vector, made from that tower's input and not from the other's. */
export function embeddingOutput(file: OnnxFile, kind: Kind): string {
  const [own, other] = [mainInput(file, kind), mainInput(file, kind === 'image' ? 'text' : 'image')];
  const candidates = file.outputs
    .filter(({ shape }) => shape.length <= 2 || shape.slice(1, -1).every((side) => side === 1))
    .map(({ name }) => name)
    .filter((name) => {
      const read = inputsBehind(file, name);
      return read.includes(own?.name ?? '') && !read.includes(other?.name ?? '');
    });
  // The pooler's output comes before any projection or head, so it is the last resort.
  const later = candidates.filter((name) => name !== 'pooler_output');
  const named = later.filter((name) => /embed|features/i.test(name));
  const [found, ...rivals] =
    [later.filter((name) => name === `${kind}_embeds`), named, later, candidates].find((names) => names.length > 0) ??
    [];
  if (found && rivals.length === 0) return found;
  const outputs = file.outputs.map(({ name }) => name).join(', ');
  throw new InputError(
    oneLine(
      `${file.path}: ${found ? 'several' : 'none'} of its outputs (${outputs}) could be the ${kind} embedding. Export it with one vector for each ${kind}, named ${kind}_embeds.`,
    ),
  );
}
