import { instructionSets, setThreads, threadCount, useInstructionSet } from '../../dist/native/machine.js';

export const INSTRUCTION_SETS = instructionSets().supported;

/** Both settings hold for the whole process, so a test that changes one must be serial. */
export function useMachine(t, { instructionSet = instructionSets().active, threads = threadCount() }) {
  const before = { instructionSet: instructionSets().active, threads: threadCount() };
  t.teardown(() => {
    useInstructionSet(before.instructionSet);
    setThreads(before.threads);
  });
  useInstructionSet(instructionSet);
  setThreads(threads);
}
