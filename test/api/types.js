/** The package's types as the compiler reads them from dist/index.d.ts, so that inherited members count too. */
import { join } from 'node:path';
import { API, SymbolFlags, TypeFlags } from 'typescript/sync';
import { root } from '../helpers/files.js';

const ARRAYS = { ReadonlyArray: '[]', Array: '[mutable]' };

const isLibrary = ({ declarations }) =>
  declarations.length > 0 && declarations.every(({ path }) => /\/node_modules\/|^bundled:/.test(path));

function walk(checker, exports, isPublic) {
  const facts = new Map();
  const note = (path, kind) => facts.set(path, (facts.get(path) ?? new Set()).add(kind));
  const symbols = exports
    .filter(({ name }) => isPublic(name))
    .map((each) => [each.name, checker.getAliasedSymbol(each)]);
  const types = symbols.flatMap(([name, symbol]) =>
    symbol.flags & SymbolFlags.Type ? [[name, checker.getDeclaredTypeOfSymbol(symbol)]] : [],
  );
  const names = new Map(types.filter(([, type]) => !type.isUnionType()).map(([name, type]) => [type.id, name]));

  function visitCall(path, signature, above) {
    for (const [place, parameter] of signature.getParameters().entries()) {
      const optional = checker.isOptionalParameter(parameter.valueDeclaration.resolve());
      visit(`${path}(${place}${optional ? '?' : ''})`, checker.getTypeOfSymbol(parameter), above, optional);
    }
    visit(`${path}()`, signature.getReturnType(), above);
  }

  function visitMembers(path, type, above) {
    for (const signature of type.getCallSignatures()) visitCall(path, signature, above);
    for (const { keyType, valueType } of type.getIndexInfos()) {
      visit(`${path}[${checker.typeToString(keyType)}]`, valueType, above);
    }
    for (const member of type.getProperties().filter((each) => !isLibrary(each))) {
      const optional = Boolean(member.flags & SymbolFlags.Optional);
      const name = member.name.replace(/^__@(\w+)@\d+$/, '@$1');
      visit(`${path}.${name}${optional ? '?' : ''}`, checker.getTypeOfSymbol(member), above, optional);
    }
  }

  /** A type that is not exported is spelled out, since its name is no part of the promise. */
  function visit(path, type, above, optional = false) {
    if (type.isUnionType()) {
      for (const each of type.getTypes()) {
        if (!(optional && each.flags & TypeFlags.Undefined)) visit(path, each, above);
      }
      return;
    }
    if (!type.isObjectType() && !type.isIntersectionType()) return note(path, checker.typeToString(type));
    if (above.includes(type.id) && !names.has(type.id)) return note(path, 'itself');
    if (above.length > 0 && names.has(type.id)) return note(path, names.get(type.id));
    const [inner, symbol] = [[...above, type.id], type.getSymbol()];
    const given = type.isTypeReference() ? checker.getTypeArguments(type) : [];
    if (type.isTupleType()) return given.map((each, place) => visit(`${path}[${place}]`, each, inner));
    if (!symbol || symbol.name.startsWith('__') || !isLibrary(symbol)) return visitMembers(path, type, inner);
    // The argument of a typed array says only what kind of buffer lies under it.
    if (given.length === 0 || /\dArray$|^Buffer$/.test(symbol.name)) return note(path, symbol.name);
    visit(path + (ARRAYS[symbol.name] ?? `<${symbol.name}>`), given[0], inner);
  }

  for (const [name, type] of types) visit(name, type, []);
  for (const [name, symbol] of symbols) {
    if (!(symbol.flags & (SymbolFlags.Type | SymbolFlags.Namespace))) visit(name, checker.getTypeOfSymbol(symbol), []);
  }
  return facts;
}

/** What each member, argument and result may be, by its path. An export that fails `isPublic` counts as internal. */
export function typeFacts(isPublic = () => true, entry = join(root, 'dist', 'index.d.ts')) {
  const api = new API({ cwd: root });
  try {
    const { options } = api.parseConfigFile(join(root, 'tsconfig.json'));
    const { checker } = api
      .createProgram([entry], { ...options, typeRoots: [join(root, 'node_modules', '@types')] })
      .getProject();
    return walk(checker, checker.getExportsOfModule(checker.getSymbolOfSourceFile(entry)), isPublic);
  } finally {
    api.close();
  }
}
