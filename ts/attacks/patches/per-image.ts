export * from './craft.js';
