/** Preloaded, so that a request which misses its proxy stays on this machine. Only names under `.test` are found. */
import dns from 'node:dns';

const { lookup } = dns;
dns.lookup = (name, ...rest) => {
  if (/(^|\.)(test|localhost)$|^127\.0\.0\.1$/.test(name)) return lookup('127.0.0.1', ...rest);
  process.nextTick(rest.at(-1), Object.assign(new Error(`${name} was looked up`), { code: 'ENOTFOUND' }));
};
