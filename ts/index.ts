/** The public API. Whatever is exported here is promised to keep working. */
export type { CustomAttack, Loss, LossFunction, ObjectiveContext } from './attacks/own/objective.js';
export type { CraftContext, WholeAttack } from './attacks/own/whole.js';
export { type CraftOptions, type CraftResult, craftPatch } from './attacks/patches/craft.js';
export type { AttackName } from './attacks/registry.js';
export type { Recipe } from './attacks/universal/options.js';
export {
  type SurrogateResult,
  trainUniversal,
  type UniversalOptions,
  type UniversalResult,
} from './attacks/universal/train.js';
export { audit } from './audit/audit.js';
export { compareRuns } from './audit/compare/compare.js';
export { type DemoOptions, type DemoResult, demo } from './audit/demo.js';
export type { AuditOptions } from './audit/options.js';
export { runWorker, type WorkerResult } from './audit/queue/worker.js';
export type { WorkerOptions } from './audit/queue/worker-options.js';
export { type AttackOptions, type AttackResult, attack } from './audit/single.js';
export type { AuditResult } from './audit/verdicts.js';
export {
  BusyError,
  DisposedError,
  EnvironmentError,
  InputError,
  TimedOutError,
  TooManyPixelsError,
  UnreadableImageError,
} from './base/errors.js';
export { type Limits, setLimits } from './base/limits.js';
export type { Progress, TaskOptions } from './base/task.js';
export { type Filter, type FilterOptions, openFilter } from './defenses/open-filter.js';
export { type EvaluateOptions, type Evaluation, evaluateScreen } from './evaluation/evaluate.js';
export { buildGuard, type GuardBuildOptions, type GuardSummary } from './guard/build.js';
export type { GuardVerdict } from './guard/guard.js';
export {
  checkGuard,
  type GuardCheck,
  type GuardCheckOptions,
  type GuardOptions,
  type OpenGuard,
  openGuard,
  type Submission,
} from './guard/open.js';
export { loadRetriever, type Retriever } from './models/retriever.js';
export type { CustomGenerator, GeneratorRequest } from './models/vlm/custom.js';
export { setThreads } from './native/machine.js';
export { buildIndex, type Index, type IndexOptions, openIndex, type SearchHit, type SearchOptions } from './rag/api.js';
export type { Hit } from './rag/collection.js';
export type { IndexSummary } from './rag/folder/options.js';
export type { StoreFilter, Where } from './rag/stores/filter.js';
export type { Store, StoredEntry, StoreEntry, StoreFacts } from './rag/stores/store.js';
export type { SystemOptions } from './rag/system.js';
export type { TargetFunction, TargetReply, TargetRequest } from './rag/target/target.js';
export type { Comparison, MarginChange, MetricChange, RowChange } from './report/comparison.js';
export type { ScanVerdict } from './report/sheet/verdicts.js';
export type { Metric, Row } from './report/types.js';
export { type ScanOptions, scanFiles } from './scan/scan-files.js';
export { type CalibrateOptions, type CalibrationResult, calibrateScreen } from './screen/calibrate.js';
export {
  type AddedPatches,
  type AddPatchesOptions,
  addPatches,
  buildPatchDatabase,
  type PatchDatabaseOptions,
} from './screen/database/build.js';
export { type ListPatchesOptions, listPatches, type PatchDatabaseSummary } from './screen/database/open.js';
export { type PreparedScreen, type PrepareOptions, prepareScreen } from './screen/prepare.js';
export { openScreen, type Screen, type ScreenOptions } from './screen/screen.js';
export type { FileVerdict, Verdict } from './screen/verdict.js';
