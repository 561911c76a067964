/** Which addresses a URL from an untrusted record may lead to. */
import dns, { type LookupAddress } from 'node:dns';
import { BlockList, isIP, type LookupFunction } from 'node:net';
import { badArgument } from '../base/errors.js';

function ranges(family: 'ipv4' | 'ipv6', list: string): BlockList {
  const blocks = new BlockList();
  for (const [start = '', bits] of list.split(' ').map((range) => range.split('/'))) {
    blocks.addSubnet(start, Number(bits), family);
  }
  return blocks;
}

/** Loopback, private, link-local, shared, reserved and multicast, and Azure's host service. */
const NOT_PUBLIC = ranges(
  'ipv4',
  '0.0.0.0/8 10.0.0.0/8 100.64.0.0/10 127.0.0.0/8 168.63.129.16/32 169.254.0.0/16 172.16.0.0/12 192.0.0.0/24 192.168.0.0/16 198.18.0.0/15 224.0.0.0/3',
);
const GLOBAL = ranges('ipv6', '2000::/3');
/** Teredo and 6to4, which may wrap a private IPv4 address. */
const TUNNELS = ranges('ipv6', '2001::/32 2002::/16');
/** Mapped and NAT64 addresses end in the IPv4 address that they reach. */
const WRAPPED = ranges('ipv6', '::ffff:0:0/96 64:ff9b::/96');

export function isPublicAddress(address: string): boolean {
  if (isIP(address) === 4) return !NOT_PUBLIC.check(address);
  if (!URL.canParse(`http://[${address}]`)) return false;
  if (!WRAPPED.check(address, 'ipv6')) return GLOBAL.check(address, 'ipv6') && !TUNNELS.check(address, 'ipv6');
  const groups = new URL(`http://[${address}]`).hostname.slice(1, -1).split(':').slice(-2);
  const words = groups.map((group) => Number.parseInt(group || '0', 16));
  return isPublicAddress(words.flatMap((word) => [word >> 8, word & 255]).join('.'));
}

/** The code of a connection that was not made, since its address is not public. */
export const NOT_PUBLIC_CODE = 'NOT_PUBLIC';

/** For a socket. It judges the very addresses that are connected to, since a name may resolve otherwise each time. */
export const publicLookup: LookupFunction = (hostname, options, done) => {
  dns.lookup(hostname, options, (error, found: string | LookupAddress[], family) => {
    const addresses = typeof found === 'string' ? [found] : (found ?? []).map(({ address }) => address);
    const refusal = Object.assign(new Error(`${hostname} is not public`), { code: NOT_PUBLIC_CODE });
    done(error ?? (addresses.every(isPublicAddress) ? null : refusal), found, family);
  });
};

/** A host, with or without a port, as a URL spells it. */
export function checkHost(given: string): string {
  const [, host = '', port = ''] = /^([^\s/:@?#]+|\[[\da-f:.]+\])(:\d+)?$/i.exec(given) ?? [];
  if (!URL.canParse(`http://${host}${port}`)) throw badArgument('privateHosts', 'a host or host:port', given);
  return new URL(`http://${host}`).hostname + port;
}

export function isListed({ hostname, port, protocol }: URL, hosts: readonly string[]): boolean {
  return hosts.includes(hostname) || hosts.includes(`${hostname}:${port || (protocol === 'https:' ? 443 : 80)}`);
}
