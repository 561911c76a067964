/** Flags that several commands have, and how their values are read. */

import { type Command, InvalidArgumentError, Option } from 'commander';
import { parseEpsilon } from '../attacks/settings.js';
import { type Option as Described, type Options, optionFlag } from '../base/schema.js';
import { SYSTEM_OPTIONS } from '../rag/options.js';

export function number(text: string): number {
  if (text.trim() === '' || !Number.isFinite(Number(text))) throw new InvalidArgumentError('Expected a number.');
  return Number(text);
}

/** Values are separated by commas, or the flag is repeated. */
export function list<T>(parse: (text: string) => T): (text: string, earlier?: T[]) => T[] {
  return (text, earlier = []) => [...earlier, ...text.split(',').map((part) => parse(part.trim()))];
}

export function markdownFlag(command: Command): Command {
  return command.addOption(
    new Option('--markdown', 'print the result as Markdown, for a pull request').conflicts('json'),
  );
}

/** Where `--index` is a store. */
export function tableFlags(command: Command): Command {
  return command
    .option('--table <name>', 'for --index postgres://…: a table or view, as in public.items (default: the only one)')
    .option('--id-column <name>', 'its ids (default: id, or the primary key)')
    .option('--text-column <name>', 'its texts, or none (default: text, content or the like)')
    .option('--vector-column <name>', 'its vectors (default: the only vector or halfvec column)')
    .option('--image-column <name>', "its images' paths, or none (default: image, image_path or the like)")
    .option(
      '--where <field=value>',
      "only a store's entries with this value, as in collection=docs (repeatable)",
      // A value may hold a comma.
      (text: string, earlier: string[] = []) => [...earlier, text],
    )
    .option('--image-root <dir>', "folder that a store's image paths start from (default: the working folder)");
}

export function systemFlags(command: Command): Command {
  return addFlags(command, SYSTEM_OPTIONS);
}

function readerOf({ flag, many }: Described): (text: string, earlier: unknown) => unknown {
  const read = flag === 'number' ? number : String;
  const partsOf = (text: string): string[] => (many === 'commas' ? text.split(',').map((part) => part.trim()) : [text]);
  return (text, earlier = []) => (many ? [earlier, partsOf(text).map((part) => read(part))].flat() : read(text));
}

/** A flag for each option that has a line of help. Commander fills in no default: the public functions do. */
export function addFlags(command: Command, table: Options): Command {
  for (const [name, described] of Object.entries(table)) {
    const { argument, help, default: usual, required = false } = described;
    if (help === undefined) continue;
    const flag = optionFlag(name, described);
    const text = usual === undefined || argument === undefined ? help : `${help} (default: ${usual})`;
    const added = new Option(argument === undefined ? flag : `${flag} ${argument}`, text).makeOptionMandatory(required);
    command.addOption(argument === undefined ? added : added.argParser(readerOf(described)));
  }
  return command;
}

/** With both forms, and the plain one first, commander leaves `adaptive` unset until one is given. */
export function awareFlags(command: Command): Command {
  return command
    .option('--adaptive', 'let gradient attacks know the defence (default: on, once a defence is named)')
    .option('--no-adaptive', 'keep the attacker unaware of it, which is no evidence that it works')
    .option('--samples <n>', 'draws of a random defence that the aware attacker averages a step (default: 4)', number);
}

export function deviceFlag(command: Command): Command {
  return command.option(
    '--device <kind>',
    'where gradients are taken: auto, cpu or cuda (default: auto, a GPU if one works)',
  );
}

/** How gradients are taken. Results are always measured in float32 on the CPU. */
export function gradientFlags(command: Command): Command {
  return deviceFlag(command).option(
    '--precision <kind>',
    'of gradients: int8 (float16 on a GPU) or float32; scoring is float32 (default: int8)',
  );
}

export function tuningFlags(command: Command): Command {
  return gradientFlags(command)
    .option('--seed <n>', 'for noise and intervals (default: 0)', number)
    .option('--step-size <levels>', 'step of hv and lmm (default: 1)', (text) => parseEpsilon(text, '--step-size'))
    .option('--loss <form>', "hv's loss: signed, or literal as the paper prints it (default: signed)")
    .option('--beta <b>', "hv's pull toward the reference (default: 0.4)", number)
    .option('--gamma <g>', "hv's margin (default: 0.6)", number)
    .option('--captions <file>', "the captioner's bank (default: the knowledge base's texts)")
    .option('--captioner <model>', "local, a hub id, a folder or a URL (default: the bank's nearest text)")
    .option('--captioner-model <name>', "the model's name at that URL")
    .option('--caption-every <steps>', 'steps between two captions by that model (default: 10)', number)
    .option('--caption-prompt <text>', 'what that model is asked')
    .option('--caption-tokens <n>', "that model's longest caption (default: 32)", number)
    .option('--concurrency <n>', 'most requests in flight to an endpoint or the target', number)
    .option('--timeout <seconds>', 'for one request to an endpoint or the target', number)
    .option('--references <dir>', 'reference images for hv and anyattack')
    .option('--pool-size <n>', 'most reference files to embed (default: 256)', number)
    .option('--no-early-stop', 'make direct and patch spend every step')
    .option('--target-passage <id>', 'the entry that direct-targeted pulls up (default: a wrong one at random)')
    .option('--patch-size <pixels>', "side of the attack patch's square, on a 224 px image (default: 50)", number)
    .option('--xtransfer <file>', "X-Transfer's perturbation, as safetensors, NPY or PNG")
    .option('--universal <file>', 'a perturbation from "ragproof universal" (default: the built-in one)')
    .option('--anyattack <file>', "AnyAttack's decoder, as ONNX")
    .option('--anyattack-encoder <model>', 'the model whose embedding that decoder reads (default: CLIP ViT-B/32)');
}
