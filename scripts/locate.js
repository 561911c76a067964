// Prints the folder of an installed package, for CMake. Not every package exports its package.json.
import { packageFolder } from './packages.js';

console.log(packageFolder(process.argv[2] ?? '').replaceAll('\\', '/'));
