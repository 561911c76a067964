// Checks the two prerequisites of a source build, so that a missing one gets a plain message.
import { spawnSync } from 'node:child_process';

/** @type {Record<string, { cmake: string, compiler: string }>} */
const INSTALL = {
  darwin: { cmake: '"brew install cmake"', compiler: '"xcode-select --install"' },
  win32: { cmake: '"winget install Kitware.CMake"', compiler: 'the Visual Studio Build Tools' },
};
const LINUX = {
  cmake: '"sudo apt-get install cmake" or "sudo dnf install cmake"',
  compiler: '"sudo apt-get install build-essential" or "sudo dnf install gcc-c++ make"',
};

/**
 * @param {string} command
 * @param {string[]} args
 * @param {string} [input]
 * @returns {string | undefined} what it printed, if it ran and succeeded
 */
function output(command, args, input = '') {
  const [program = '', ...first] = command.split(' ');
  const result = spawnSync(program, [...first, ...args], { input, encoding: 'utf8' });
  return result.status === 0 ? result.stdout : undefined;
}

/** @returns {string[]} a sentence for each thing that is missing */
export function missingTools() {
  const install = INSTALL[process.platform] ?? LINUX;
  const missing = [];
  const [, major = 0, minor = 0] = (/(\d+)\.(\d+)/.exec(output('cmake', ['--version']) ?? '') ?? []).map(Number);
  if (major * 100 + minor < 318) missing.push(`CMake 3.18 or later was not found. Install it with ${install.cmake}.`);
  // On Windows, cmake-js finds Visual Studio itself, and says so if it cannot.
  if (process.platform === 'win32') return missing;

  const compilers = process.env.CXX ? [process.env.CXX] : ['c++', 'g++', 'clang++'];
  const check = ['-std=c++17', '-fsyntax-only', '-x', 'c++', '-'];
  if (compilers.every((compiler) => output(compiler, check, '#include <filesystem>\n') === undefined)) {
    missing.push(`No C++17 compiler was found (tried ${compilers.join(', ')}). Install one with ${install.compiler}.`);
  } else if (['make', 'ninja'].every((tool) => output(tool, ['--version']) === undefined)) {
    missing.push(`CMake needs make or ninja, and neither was found. Install one with ${install.compiler}.`);
  }
  return missing;
}
