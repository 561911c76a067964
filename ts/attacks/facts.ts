import type { AttackFacts } from '../report/types.js';

const ATTACKS: ReadonlyMap<string, string> = new Map([
  ['hv', 'HV-Attack: stage 1, then stage 2, within one ε. It does not know the answers.'],
  [
    'hv-stage1',
    'HV-Attack’s first stage alone. It moves the image away from its own caption, toward that of an unlike image.',
  ],
  [
    'hv-stage2',
    'HV-Attack’s second stage alone. It moves image and question together toward a passage about an unlike image.',
  ],
  ['lmm', 'A baseline that makes the image match its own caption less than other captions.'],
  ['random', 'Noise of ±ε that uses no model. It is the control: a real attack should do more harm.'],
  [
    'direct',
    'Attacks the deployed query itself, pushing the right passages out of the top K. It knows which they are.',
  ],
  ['direct-targeted', 'Attacks the deployed query itself, pulling a passage of the attacker’s choice to the top.'],
  [
    'patch',
    'A visible square that pushes the right passages out of the top K. It knows which they are, and changes nothing outside the square.',
  ],
  [
    'xtransfer',
    'A universal perturbation read from a file, such as X-Transfer’s: one pattern for every image, scaled to ε.',
  ],
  [
    'universal',
    'One pattern for every image, trained beforehand by X-Transfer’s recipe on other images, and scaled to ε.',
  ],
  ['anyattack', 'AnyAttack: a trained decoder turns an unlike image into a perturbation, in one pass.'],
]);

export function factsOf(name: string): AttackFacts {
  const imported = /^files(-|$)/.test(name);
  const own = imported
    ? 'Images that another tool made, checked against ε and scored here. Its effort is not known.'
    : 'This report has no description of it.';
  return {
    name,
    summary: ATTACKS.get(name) ?? own,
    ...(name === 'random' && { control: true }),
    ...(/^hv(-stage[12])?$/.test(name) && { family: 'hv' }),
    ...(name === 'hv' && { stages: 2 }),
    ...(name === 'direct' && { minimizes: true }),
    ...(imported && { imported }),
  };
}
