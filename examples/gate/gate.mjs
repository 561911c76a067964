/**
 * An audit as a CI gate.
 *
 *     node gate.mjs --index DIR --queries FILE --out DIR [--max-asr 0.5] [--baseline DIR] [--epsilon 2]
 *
 * It exits as `ragproof audit` does: 0 passed, 1 a finding, 2 bad input, 3 no verdict.
 */
import { parseArgs } from 'node:util';
import { audit, InputError } from 'ragproof';

async function gate() {
  const flags = ['index', 'queries', 'out', 'max-asr', 'baseline', 'epsilon'].map((name) => [name, { type: 'string' }]);
  const { 'max-asr': maxAsr = 0.5, epsilon = 2, ...paths } = parseArgs({ options: Object.fromEntries(flags) }).values;
  const { gate, baseline, report } = await audit({
    ...paths,
    maxAsr: Number(maxAsr),
    // Gate at an ε where your system still holds: a recall of 0 cannot get worse.
    epsilon: Number(epsilon),
    attack: ['direct', 'random'],
    steps: 10,
    smallestEpsilon: false,
    onNotice: console.error,
  });

  console.log(`maxAsr ${gate.verdict}. ${gate.reason}`);
  if (baseline) console.log(`baseline ${baseline.verdict}. ${baseline.reason}`);
  console.log(`Report: ${report}`);
  if (gate.verdict === 'exceeded' || baseline?.verdict === 'worse') return 1;
  return [gate.verdict, baseline?.verdict].includes('undetermined') ? 3 : 0;
}

// Node ends an uncaught error with 1, which would read as a finding.
process.exitCode = await gate().catch((error) => {
  console.error(error.message);
  return error instanceof InputError || error.code?.startsWith?.('ERR_PARSE_ARGS') ? 2 : 3;
});
