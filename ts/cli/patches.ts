import { join } from 'node:path';
import type { Command } from 'commander';
import type { Given } from '../base/schema.js';
import { EVALUATE_OPTIONS } from '../evaluation/options.js';
import { plain } from '../report/plain.js';
import { ADD_OPTIONS, BUILD_OPTIONS, CALIBRATE_OPTIONS, LIST_OPTIONS } from '../screen/options.js';
import { EXIT, handle } from './command.js';
import { addFlags } from './flags.js';
import { addCraft } from './patches/craft.js';

function addBuild(patches: Command): void {
  const command = patches
    .command('build')
    .description('paste patches on photos, and store them as a database for "scan"');
  handle<Given<typeof BUILD_OPTIONS>>(addFlags(command, BUILD_OPTIONS), async (options) => {
    const { buildPatchDatabase } = await import('../screen/database/build.js');
    const { builtText } = await import('../report/patch-database.js');
    const made = await buildPatchDatabase(options);
    return { json: made, text: builtText(made) };
  });
}

function addAdd(patches: Command): void {
  const command = patches
    .command('add')
    .description('add patches to a database, with no rebuild')
    .argument('<paths...>', 'patch images, or folders of them');
  handle<{ db: string }>(addFlags(command, ADD_OPTIONS), async (options) => {
    const { addPatches } = await import('../screen/database/build.js');
    const { addedText } = await import('../report/patch-database.js');
    const grown = await addPatches({ ...options, patches: command.args });
    return { json: grown, text: addedText(grown) };
  });
}

function addList(patches: Command): void {
  const command = patches.command('list').description("show a database's patches, methods and thresholds");
  handle<Given<typeof LIST_OPTIONS>>(addFlags(command, LIST_OPTIONS), async (options) => {
    const { listPatches } = await import('../screen/database/open.js');
    const { listedText } = await import('../report/patch-database.js');
    const held = await listPatches(options);
    return { json: held, text: listedText(held) };
  });
}

function addCalibrate(patches: Command): void {
  const command = patches.command('calibrate').description("set a database's threshold on your own clean images");
  handle<Given<typeof CALIBRATE_OPTIONS>>(addFlags(command, CALIBRATE_OPTIONS), async (options) => {
    const { calibrateScreen } = await import('../screen/calibrate.js');
    const { calibrationText } = await import('../report/calibration.js');
    const result = await calibrateScreen(options);
    return { json: result, text: calibrationText(result), exitCode: result.judge?.unfit ? EXIT.finding : EXIT.done };
  });
}

function addEval(patches: Command): void {
  const command = patches
    .command('eval')
    .description('measure the screen, on patches that it pastes or on labelled photos');
  handle<Given<typeof EVALUATE_OPTIONS>>(addFlags(command, EVALUATE_OPTIONS), async (options) => {
    const { evaluateScreen } = await import('../evaluation/evaluate.js');
    const { evaluationText } = await import('../report/evaluation/report.js');
    const evaluation = await evaluateScreen(options);
    const wrote = options.out === undefined ? '' : `\nReport: ${plain(join(options.out, 'report.html'))}\n`;
    return { json: evaluation, text: evaluationText(evaluation) + wrote };
  });
}

export function addPatches(program: Command): void {
  const patches = program.command('patches').description('make, grow, calibrate and test a patch database');
  for (const add of [addBuild, addAdd, addList, addCalibrate, addCraft, addEval]) add(patches);
}
