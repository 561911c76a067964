// Records additions to the public API in snapshot.txt, and refuses anything else.
// Usage: npm run build && node test/api/record.js
import { writeFileSync } from 'node:fs';
import { breaches, readSnapshot, SNAPSHOT, surface } from './surface.js';

const recorded = readSnapshot();
const broken = breaches(recorded, await surface(recorded));
if (broken.length > 0) {
  console.error(`${broken.join('\n')}\nCallers rely on these. Undo the change, or edit ${SNAPSHOT} if none can break.`);
  process.exit(1);
}
const now = await surface();
writeFileSync(SNAPSHOT, `${now.join('\n')}\n`);
console.log(`New lines in ${SNAPSHOT}: ${now.filter((line) => !recorded.includes(line)).length}`);
