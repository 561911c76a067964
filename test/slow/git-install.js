// The package as a user gets it from a Git URL, which compiles the addon. Run it with `.ci/slow git`.
import test from 'node:test';
import { checkCommands, projectWith, snapshot, WITH_TOOLS } from '../package/project.js';

test('from a Git URL, it compiles, and the commands run', () => {
  checkCommands(projectWith([`git+file://${snapshot()}`], WITH_TOOLS), 'none');
});
