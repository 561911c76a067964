/** A retriever whose towers are the graphs in a user's ONNX files. config.json only says how to prepare their inputs. */

import { at, product, range } from '../base/arrays.js';
import { InputError } from '../base/errors.js';
import { lazy } from '../base/lazy.js';
import type { TaskOptions } from '../base/task.js';
import { type Graph, input, literal, nodesOf, type Value } from '../graph/graph.js';
import { importOutputs, upstream } from '../graph/import/importer.js';
import { factored, operands, reshaped, scalarOf, sliced } from '../graph/import/views.js';
import type { OnnxFile, Port } from '../graph/onnx/read.js';
import { isFloatType } from '../graph/onnx/tensors.js';
import { withoutBreaks } from '../graph/onnx/wire.js';
import { cast, expand, greater } from '../graph/ops.js';
import { firstFile, partnerOf, readExport } from './export-files.js';
import type { Architecture } from './families/family.js';
import type { ModelSource } from './hub/source.js';
import { modelError } from './json.js';

/** Which of the two towers. */
type Kind = 'image' | 'text';

const NOT_IDS = /mask|position|token_type|segment/i;

/** The input that takes the image, or the text's ids. */
function mainInput(file: OnnxFile, kind: Kind): Port | undefined {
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
function embeddingOutput(file: OnnxFile, kind: Kind): string {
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
    withoutBreaks(
      `${file.path}: ${found ? 'several' : 'none'} of its outputs (${outputs}) could be the ${kind} embedding. Export it with one vector for each ${kind}, named ${kind}_embeds.`,
    ),
  );
}

/** Where CLIP's training stops it. SigLIP's is a little over. */
const DEFAULT_LOGIT_SCALE = 100;

interface Inputs {
  readonly pixels: Value;
  readonly ids: Value;
  /** Of the end token, or the last if the padding counts. */
  readonly position: Value;
}

const batchOf = (port: Port | undefined): number => port?.shape[0] ?? 1;

/** A file with a fixed batch gets that many copies of the one item. */
function feedsOf(file: OnnxFile, { pixels, ids, position }: Inputs): Map<string, Value> {
  const places = literal(range(at(ids.shape, 1)), ids.shape);
  const feedFor = (port: Port): Value | undefined => {
    if (port === mainInput(file, 'image')) return pixels;
    if (port === mainInput(file, 'text')) return cast(ids, 'float32');
    if (port.shape.length !== 2) return undefined;
    if (/position/i.test(port.name)) return places;
    if (/token_type|segment/i.test(port.name)) return expand(literal([0], []), ids.shape);
    // An export with no names takes the mask after the ids.
    const isMask = /mask/i.test(port.name) || port.type === mainInput(file, 'text')?.type;
    return isMask
      ? greater(
          position,
          literal(
            range(at(ids.shape, 1)).map((place) => place - 1),
            ids.shape,
          ),
        )
      : undefined;
  };
  return new Map(
    file.inputs.flatMap((port) => {
      const feed = feedFor(port);
      return feed ? [[port.name, expand(feed, feed.shape.with(0, batchOf(port)))]] : [];
    }),
  );
}

async function embedding(file: OnnxFile, kind: Kind, inputs: Inputs): Promise<Value> {
  const [name, batch] = [embeddingOutput(file, kind), batchOf(mainInput(file, kind))];
  const output = at(await importOutputs(file, feedsOf(file, inputs), [name]), 0);
  const width = output.shape.at(-1) ?? 0;
  if (product(output.shape) !== batch * width) {
    throw new InputError(
      `${file.path}: its output ${JSON.stringify(name)} is [${output.shape}], and not one vector. Export it with the pooling, as ${kind}_embeds.`,
    );
  }
  return sliced(reshaped(output, [batch, width]), 0, 0, 1);
}

/** The constant that logits were multiplied by, whichever side of the product it was on. */
function factorIn(logits: Value): number {
  const { rest, factor } = factored(logits);
  const passed = ['Reshape', 'Transpose', 'Add', 'MatMul'].flatMap((op) => operands(rest, op));
  return factor * product(passed.map(rest.node?.op === 'MatMul' ? (side) => factored(side).factor : factorIn));
}

async function readLogitScale(files: readonly OnnxFile[], inputs: Inputs): Promise<number> {
  const found: (number | undefined)[] = [];
  for (const file of files) {
    const name = file.outputs.find((output) => /^logit(_scale|s_per_(image|text))$/.test(output.name))?.name;
    // The embeddings do not need this part of the graph, so one that cannot be imported is no error.
    const [output] = name ? await importOutputs(file, feedsOf(file, inputs), [name]).catch(() => []) : [];
    if (output) found.push(scalarOf(output) ?? factorIn(output));
    const logarithm = scalarOf([...file.constants].find(([key]) => /(^|\.)logit_scale$/.test(key))?.[1].value);
    found.push(logarithm && Math.exp(logarithm));
  }
  return found.find((scale) => scale !== undefined && scale > 1) ?? DEFAULT_LOGIT_SCALE;
}

async function readTowers(source: ModelSource, used: Set<string>, task: TaskOptions): Promise<Record<Kind, OnnxFile>> {
  const name = firstFile(source);
  const first = await readExport(source, name, used, task);
  const holding = async (kind: Kind): Promise<OnnxFile> => {
    if (mainInput(first, kind)) return first;
    const partner = partnerOf(source, name);
    const second = partner ? await readExport(source, partner, used, task) : undefined;
    if (second && mainInput(second, kind)) return second;
    const [what, file] = kind === 'image' ? ['images, as [batch, 3, height, width]', 'vision'] : ['token ids', 'text'];
    throw modelError(
      source,
      `${name} takes no ${what}, and no file beside it was found that does. Export both towers, as vision_model.onnx and text_model.onnx: the ${file} one is missing.`,
    );
  };
  return { image: await holding('image'), text: await holding('text') };
}

function imageSizeOf(file: OnnxFile, usual: number): number {
  const [, channels = 3, height, width] = mainInput(file, 'image')?.shape ?? [];
  if (channels === 3 && (height ?? width) === (width ?? height)) return height ?? width ?? usual;
  throw new InputError(
    `${file.path}: it takes images of [${channels},${height},${width}]. Export it for square ones, as [batch, 3, side, side].`,
  );
}

/** The rows of the first stored table that a text picks from. */
function vocabularyOf(text: Graph): number | undefined {
  return nodesOf(text).find(({ op, inputs: [table, places] }) => op === 'Gather' && table?.stored && !places?.literal)
    ?.inputs[0]?.shape[0];
}

/** `described` is what config.json gives. Also lists the files that were read. */
export async function readExported(
  source: ModelSource,
  described: Architecture,
  task: TaskOptions,
): Promise<{ architecture: Architecture; files: string[] }> {
  const used = new Set<string>();
  const towers = await readTowers(source, used, task);
  const imageSize = imageSizeOf(towers.image, described.imageSize);
  const length = mainInput(towers.text, 'text')?.shape[1] ?? described.textLength;
  const [pixels, ids, position] = [
    input([1, 3, imageSize, imageSize]),
    input([1, length], 'int32'),
    input([1], 'int32'),
  ];
  // Where the padding counts the mask is a constant, so the attention can be fused.
  const padded = described.attendsToPadding;
  const inputs = { pixels, ids, position: padded ? literal([length - 1]) : cast(position, 'float32') };

  const image = { inputs: [pixels], outputs: [await embedding(towers.image, 'image', inputs)] };
  const text = { inputs: [ids, position], outputs: [await embedding(towers.text, 'text', inputs)] };
  const [dimensions = 0, textDimensions] = [image, text].map(({ outputs }) => at(outputs, 0).shape[1]);
  if (dimensions !== textDimensions) {
    throw modelError(
      source,
      `its image embedding has ${dimensions} numbers and its text embedding ${textDimensions}. Export each tower with its projection, as get_image_features and get_text_features give it.`,
    );
  }
  const batch = Math.max(batchOf(mainInput(towers.image, 'image')), batchOf(mainInput(towers.text, 'text')));
  if (batch > 1) {
    task.onNotice?.(
      `${source.name} has a fixed batch of ${batch}, so it takes ${batch} times as long. Export it with a batch of 1, or a dynamic one.`,
    );
  }
  const architecture: Architecture = {
    ...described,
    dimensions,
    imageSize,
    textLength: length,
    vocabulary: vocabularyOf(text) ?? described.vocabulary,
    settings: { imageSize, length },
    imageGraph: () => image,
    textGraph: () => text,
    // A head of the user's own may read the padding, so all of it is run.
    textWindow: ({ end }) => ({ length, pooled: padded ? length - 1 : end }),
    logitScale: lazy(() => readLogitScale([...new Set(Object.values(towers))], inputs)),
  };
  return { architecture, files: [...used] };
}
