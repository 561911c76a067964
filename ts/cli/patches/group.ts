import type { Command } from 'commander';
import { addAdd } from './add.js';
import { addBuild } from './build.js';
import { addCalibrate } from './calibrate.js';
import { addCraft } from './craft.js';
import { addEval } from './eval.js';
import { addList } from './list.js';

export function addPatches(program: Command): void {
  const patches = program.command('patches').description('make, grow, calibrate and test a patch database');
  for (const add of [addBuild, addAdd, addList, addCalibrate, addCraft, addEval]) add(patches);
}
