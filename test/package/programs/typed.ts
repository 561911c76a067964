// Compiled as both kinds of module, against the installed package.
import { InputError, openScreen, type Screen, type Verdict } from 'ragproof';

export async function check(upload: Uint8Array): Promise<Verdict | InputError> {
  const screen: Screen = await openScreen({ threshold: 0.5 });
  // @ts-expect-error The options are typed, and not `any`.
  await openScreen({ threshold: 'high' });
  // @ts-expect-error So is the result.
  (await screen.scan(upload)).verdict satisfies number;
  try {
    return await screen.scan(upload);
  } catch (error) {
    if (error instanceof InputError) return error;
    throw new InputError('The class is a value and a type.');
  }
}
