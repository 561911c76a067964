/** What the binaries need of a machine, and the way out where they do not load. */
import { existsSync, readdirSync } from 'node:fs';
import { familySync, versionSync } from 'detect-libc';
import { packagePath } from '../base/package.js';

export const PLATFORM = `${process.platform}-${process.arch}`;

/** Those that ONNX Runtime has a build for. */
const BUILDABLE = ['linux-x64', 'linux-arm64', 'darwin-arm64', 'win32-x64', 'win32-arm64'];
/** ONNX Runtime's library needs it, wherever the addon is compiled. */
const LEAST_GLIBC = '2.28';

const NEWER_SYSTEM = 'a system such as Debian 12, or the container image node:22-bookworm-slim';
const COMPILER = 'it needs CMake and a C++17 compiler';

export interface Installation {
  readonly platform: string;
  /** On Linux: `glibc` or `musl`, where that can be told. */
  readonly libc: { readonly family: string; readonly version: string | null } | null;
  readonly folder: string;
  /** The platforms that it has binaries for. */
  readonly prebuilds: readonly string[];
  /** Whether it holds the C++ sources, as a clone does and a tarball does not. */
  readonly sources: boolean;
}

export function installation(): Installation {
  const family = process.platform === 'linux' ? familySync() : null;
  const held = existsSync(packagePath('prebuilds')) ? readdirSync(packagePath('prebuilds')) : [];
  return {
    platform: PLATFORM,
    libc: family === null ? null : { family, version: versionSync() },
    folder: packagePath(),
    prebuilds: held.filter((name) => existsSync(packagePath('prebuilds', name, 'ragproof.node'))).sort(),
    sources: existsSync(packagePath('CMakeLists.txt')),
  };
}

/** Sentences for the user. `fault` is the loader's own message. */
export function wayOut(fault: string, { platform, libc, folder, prebuilds, sources }: Installation): string {
  if (!BUILDABLE.includes(platform)) {
    const rosetta =
      platform === 'darwin-x64' ? 'On Apple silicon, install the arm64 build of Node. Otherwise use' : 'Use';
    return `ONNX Runtime, which ragproof needs, has no build for it. ${rosetta} Linux or Windows on x64 or arm64, or a Linux container.`;
  }
  if (libc?.family === 'musl') {
    return `This system has musl, as Alpine does, and ONNX Runtime needs glibc. Use ${NEWER_SYSTEM}.`;
  }
  if (libc?.version && libc.version.localeCompare(LEAST_GLIBC, 'en', { numeric: true }) < 0) {
    return `This system has glibc ${libc.version}, and ONNX Runtime needs ${LEAST_GLIBC}. Use ${NEWER_SYSTEM}.`;
  }
  if (sources) return `Run "npm run build" in ${folder}; ${COMPILER}.`;
  const build = `install ragproof from its git URL, which compiles it here (${COMPILER})`;
  if (!prebuilds.includes(platform)) {
    const held = prebuilds.length > 0 ? `binaries only for ${prebuilds.join(', ')}` : 'no binaries';
    return `This copy has ${held}. Install a tarball that was packed for ${platform}, or ${build}.`;
  }
  if (/(GLIBC|GLIBCXX|CXXABI)_[\d.]+\W+not found/.test(fault)) {
    return `It was compiled on a system with newer C and C++ libraries. Use ${NEWER_SYSTEM}, or ${build}.`;
  }
  return `Install ragproof again, and keep all of its prebuilds/${platform} if you copy or bundle it. Or ${build}.`;
}
